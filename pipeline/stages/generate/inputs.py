"""Fill one input. Random bits depend only on the seed, the case id and the tensor's name."""

import cmath
import math
import threading
from hashlib import blake2b

import numpy as np

from pipeline.core.dtypes import Array, DType, cast, get_dtype
from pipeline.core.parallel import parallel_map, ranges
from pipeline.core.tensors import Tensor
from pipeline.ops.inputs import Constant, FromFile, Given, Input, Normal, Uniform
from pipeline.stages.generate.distributions import sampler, word_type
from pipeline.store.raw.mapping import map_input

_BLOCK = 1 << 16  # elements from one seeding; changing it changes every input
_SPAN = 16 * _BLOCK  # one thread's share
_MOST_WITH_SPECIALS = 10_000_000  # as in TTK

_thread = threading.local()


def draw(seed: int, case_id: str, name: str, wanted: Input) -> Tensor:
    dtype, fill = get_dtype(wanted.dtype), wanted.fill
    if isinstance(fill, Given):
        return fill.tensor
    bits = np.empty(tuple(wanted.shape) + (2,) * dtype.paired, dtype.storage)
    if isinstance(fill, FromFile):
        bits[...] = map_input(fill.path, dtype, tuple(wanted.shape), fill.key)
    elif isinstance(fill, Constant):
        bits[...] = _scalar(fill.value, dtype)
    else:
        key = f"{seed}:{len(case_id)}:{case_id}:{name}".encode()
        parts = bits.reshape(-1).view(dtype.real.storage)
        _fill_randomly(parts, key, fill, dtype.real)
        if isinstance(fill, Uniform) and fill.specials and 0 < math.prod(wanted.shape) <= _MOST_WITH_SPECIALS:
            _scatter(parts, key, np.array([_scalar(value, dtype.real) for value in fill.specials]))
    return Tensor.from_bits(bits, dtype, wanted.view)


def _fill_randomly(out: Array, key: bytes, fill: Normal | Uniform, dtype: DType) -> None:
    sample, word = sampler(fill, dtype, out.size), np.dtype(word_type(dtype))

    def fill_span(span: tuple[int, int]) -> None:
        for start, stop in ranges(span[1], _BLOCK, span[0]):
            sample(_words(b"%d:%b" % (start // _BLOCK, key), stop - start, word), out[start:stop])

    parallel_map(fill_span, ranges(out.size, _SPAN))


def _scatter(out: Array, key: bytes, specials: Array) -> None:
    """Write over one random element in every four, with each special value at least once if there is room."""
    certain = min(out.size, specials.size)
    count = max(out.size // 4, certain)
    places, choices = _words(b"specials:%b" % key, 2 * count, np.dtype("u4")).astype(np.int64).reshape(2, count)
    edges = np.arange(count + 1, dtype=np.int64) * out.size // count
    first = choices[0] >> 8
    choices %= specials.size
    choices[(first + np.arange(certain)) % count] = np.arange(certain)
    out[edges[:-1] + places % np.diff(edges)] = specials[choices]


def _words(key: bytes, count: int, word: np.dtype[np.generic]) -> Array:
    """Raw SFC64 output from a hashed state. Setting a state takes a tenth of the time of making a generator."""
    if not hasattr(_thread, "generator"):
        _thread.generator = np.random.SFC64(0)
    state = np.frombuffer(blake2b(key, digest_size=32).digest(), "<u8")
    _thread.generator.state = {"bit_generator": "SFC64", "state": {"state": state}, "has_uint32": 0, "uinteger": 0}
    raw: Array = _thread.generator.random_raw(-(-count * word.itemsize // 8))
    return raw.view(word)[:count]


def _scalar(value: complex, dtype: DType) -> Array:
    """Infinity and NaN stay so where the dtype has them; any other value is held within its limits."""
    number = value if dtype.part or value.imag else value.real
    if isinstance(number, int) and dtype.kind == "int":  # exactly, whatever its size
        return cast(np.uint64(int(min(max(number, dtype.min), dtype.max)) % 2**64), dtype)
    number = float(number) if isinstance(number, int) else number
    return cast(number, dtype, saturate=dtype.kind == "int" or cmath.isfinite(number))
