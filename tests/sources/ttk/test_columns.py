import numpy as np
import pytest

from tests.sources.ttk.bench import expected, kernel_row, values


def test_elewise_broadcasts_the_inputs(bench):
    golden = bench.golden(kernel_row(op_name="add", input_shapes="((3, 1), (1, 5))", output_shapes="ELEWISE"))
    assert np.allclose(expected(golden), values(golden, "input0") + values(golden, "input1"))
    assert golden.outputs["output0"].shape == (3, 5)


@pytest.mark.parametrize(("keep", "shape"), [(True, (4, 1)), (False, (4,))])
def test_reduce_tells_the_plugin_a_shape_and_takes_the_plugins(bench, keep, shape):
    bench.plugin("""
        def golden(x, *, axes, keep, output_ori_shapes):
            assert output_ori_shapes == ((4, 1),)
            return x.sum(tuple(axes), keepdims=keep)
        """)
    golden = bench.golden(kernel_row(output_shapes="REDUCE", attributes=repr({"axes": [-1], "keep": keep})))
    assert golden.outputs["output0"].shape == shape


def test_an_original_shape_with_unknown_lengths_is_the_shape(bench):
    golden = bench.golden(kernel_row(op_name="abs", input_ori_shapes="((-1, 8),)", output_ori_shapes="((-2,),)"))
    assert golden.call["input_ori_shapes"] == golden.call["output_ori_shapes"] == ((4, 8),)


def test_a_row_may_have_no_inputs(bench):
    bench.plugin("def golden(*, count): return np.arange(count, dtype='f4')")
    row = kernel_row(input_shapes="()", input_dtypes="()", input_formats="('ND',)", output_shapes="((3,),)")
    assert expected(bench.golden(row | {"attributes": "{'count': 3}"})).tolist() == [0, 1, 2]


def test_a_huge_whole_number_is_the_float_that_it_spells(bench):
    first, second = (
        values(bench.golden(kernel_row("float64", op_name="abs", input_data_ranges=f"((0, {top!r}),)")), "input0")
        for top in (1.7e308, int(1.7e308))
    )
    assert np.array_equal(first, second) and first.max() == 1.7e308


def test_numpy_gets_the_attributes_that_it_names_and_the_rest_are_mentioned(bench):
    row = kernel_row(op_name="is_close", input_shapes="((4, 8), (4, 8))", output_dtypes="bool")
    row["attributes"] = "{'atol': 1.0, 'hint': 'fast'}"
    golden = bench.golden(row)
    assert np.array_equal(expected(golden), np.isclose(values(golden, "input0"), values(golden, "input1"), atol=1))
    assert bench.cases(row)[0].warnings == (f"{bench.folder}/cases.csv: numpy.isclose ignores the attribute hint",)


@pytest.mark.parametrize(("op", "sign"), [("is_pos_inf", 1), ("is_neg_inf", -1)])
def test_signed_infinities(bench, op, sign):
    golden = bench.golden(kernel_row(op_name=op, output_dtypes="bool", input_data_ranges="((-1, 1, inf, -inf),)"))
    assert expected(golden).any() and np.array_equal(expected(golden), values(golden, "input0") == sign * np.inf)


def test_an_output_of_another_type_may_take_an_inputs_memory(bench):
    row = kernel_row(op_name="signbit", input_dtypes="int8", output_dtypes="bool", output_inplace_indexes="(0,)")
    golden = bench.golden(row)
    assert np.array_equal(expected(golden), values(golden, "input0") < 0) and golden.may_change == ("input0",)
    assert "overwrites an input of int16" in bench.error(row | {"input_dtypes": "int16"})


@pytest.mark.parametrize(
    ("layout", "original", "lengths", "groups", "bundled"),
    [
        ("FRACTAL_Z", "NCHW", {"N": 20, "C": 19, "H": 1, "W": 2}, 1, 1),
        ("FRACTAL_Z", "HWCN", {"N": 15, "C": 8, "H": 2, "W": 1}, 3, 3),
        ("FRACTAL_Z", "NCHW", {"N": 24, "C": 8, "H": 1, "W": 1}, 3, 2),
        ("FRACTAL_Z_3D", "NDHWC", {"N": 5, "C": 17, "D": 2, "H": 1, "W": 3}, 1, 1),
    ],
)
def test_a_blocked_filter_is_zero_where_it_holds_no_weight(bench, layout, original, lengths, groups, bundled):
    n, c = lengths["N"] // groups, lengths["C"]
    bundles, c1, n1 = -(-groups // bundled), -(-bundled * c // 16), -(-bundled * n // 16)
    used = np.zeros((bundles, lengths.get("D", 1), c1, lengths["H"] * lengths["W"], n1 * 16, 16), bool)
    for group, row, column in np.ndindex(groups, n, c):
        place = group % bundled * c + column
        used[group // bundled, :, place // 16, :, group % bundled * n + row, place % 16] = True
    used = used.reshape(-1, n1, 16, 16)
    row = kernel_row(op_name="abs", input_shapes=(used.shape,), output_shapes=(used.shape,), input_formats=layout)
    row |= {"input_ori_shapes": (tuple(lengths[axis] for axis in original),), "input_ori_formats": original}
    golden = bench.golden(row | {"input_data_ranges": "((1, 2),)", "attributes": {"groups": groups}})
    assert np.array_equal(values(golden, "input0") != 0, used)
