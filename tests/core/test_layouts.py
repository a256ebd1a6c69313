import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from pipeline.core.dtypes import get_dtype
from pipeline.core.layouts import FRACTAL_NZ, from_held, held_bytes, held_shape
from pipeline.core.tensors import InMemory, Tensor


@pytest.mark.parametrize(("dtype", "width"), [("int8", 32), ("int16", 16), ("float32", 16)])
def test_each_element_lies_where_the_vendors_formula_puts_it(dtype, width):
    values = np.random.default_rng(0).integers(1, 100, (2, 19, 37))
    tensor = structs.replace(Tensor.from_values(values, dtype), format=FRACTAL_NZ)
    assert held_shape(tensor, packed=True) == (2, -(-37 // width), 2, 16, width)
    held = held_bytes(tensor, packed=True).view(dtype).reshape(held_shape(tensor, packed=True))
    batch, i, j = np.indices(values.shape)
    assert (held[batch, j // width, i // 16, i % 16, j % width] == values).all()
    assert np.count_nonzero(held) == values.size


def test_the_first_small_element_is_in_the_low_bits():
    assert held_bytes(Tensor.from_values([1, -2, 3], "int4"), packed=True).tolist() == [0xE1, 0x03]
    assert held_bytes(Tensor.from_values([1, -2, 3], "int4"), packed=False).tolist() == [1, 0xE, 3]
    assert held_bytes(Tensor.from_values([1, 0, 1, 1], "uint1"), packed=True).tolist() == [0b1101]


@given(
    st.sampled_from(["uint1", "int4", "float6_e2m3", "int8", "complex32", "float64"]).map(get_dtype),
    st.lists(st.integers(0, 40), min_size=2, max_size=3).map(tuple),
    st.sampled_from(["", FRACTAL_NZ]),
    st.booleans(),
)
def test_what_is_held_reads_back(dtype, shape, format, packed):
    data = np.random.default_rng(0).integers(0, min(256, 2**dtype.bits), np.prod(shape) * dtype.itemsize, np.uint8)
    tensor = Tensor(dtype, shape, InMemory(data), format=format)
    assert (from_held(held_bytes(tensor, packed=packed), tensor, packed=packed).data.whole() == data).all()
