import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.core.dtypes import DTYPES
from pipeline.core.stress import KINDS, USUAL, kinds_in
from pipeline.core.tensors import Tensor
from pipeline.ops import Constant, Input, Normal, Operator, Uniform
from pipeline.ops.inputs import Given
from pipeline.ops.plugins import as_operator
from pipeline.sources.case import Case
from pipeline.sources.stress import deriving, stressed
from pipeline.sources.stress.data import variations
from pipeline.sources.stress.layouts import relaid
from pipeline.stages.generate.golden import compute
from pipeline.stages.generate.inputs import draw
from pipeline.store import GOLDEN, Reader
from scripts.fused_study.operators import OPERATORS as FUSED
from scripts.stress_study.operators import OPERATORS
from scripts.stress_study.study import Tally, fused, planted

SHAPES = st.lists(st.integers(0, 7), max_size=3).map(tuple)
MATRIX = Input((12, 40), "float32")


def case_of(reference, inputs, fields=None, **members):
    members |= {"name": "own", "inputs": lambda self: inputs, "reference": lambda self, **given: reference(**given)}
    return Case(
        id="own", op="own", operator=as_operator(type("Own", (Operator,), members))(), origin="", **fields or {}
    )


def under(kind, reference, inputs, fields=None, **members):
    [case] = stressed(case_of(reference, inputs, fields, **members), [kind])
    return compute(case)


@settings(max_examples=150)
@given(SHAPES, st.sampled_from([name for name, dtype in DTYPES.items() if dtype.library != "en_dtypes"]), st.data())
def test_varied_values_stay_inside_a_declared_range(shape, name, data):
    dtype = DTYPES[name]
    low, high = data.draw(st.sampled_from([(0, 1), (-1, 1), (1, 2), (-2, -1)]))
    wanted = {"x": Input(shape, dtype, Uniform(low, high))}
    low, high = (min(max(end, dtype.real.min), dtype.real.max) for end in (low, high))
    drawn = {"x": draw(0, "", "x", wanted["x"])}
    for kind in (kind for kind in USUAL if KINDS[kind].group in ("values", "masks", "indices")):
        for varied in variations(kind, wanted, drawn):
            values = varied["x"].values()
            assert (varied["x"].dtype, values.shape) == (dtype, shape)
            assert all(
                ((low <= part) & (part <= high)).all() for part in (values.real, values.imag)[: 1 + bool(dtype.part)]
            )


@given(
    SHAPES,
    st.sampled_from(["float16", "complex32", "complex64", "int32", "bool"]),
    st.sampled_from(kinds_in(["layout"])),
)
def test_a_layout_keeps_every_element(shape, dtype, kind):
    tensor = draw(0, "", "x", Input(shape, dtype, Constant(1) if kind == "broadcast" else Normal()))
    if result := relaid(kind, tensor):
        assert np.array_equal(result.bits(), tensor.bits()) and result.size >= tensor.size
        assert (result.view.strides, result.view.offset) != (tuple(np.array(np.empty(shape, "u1").strides)), 0)


def test_what_the_case_fixes_is_left_alone():
    fixed = {"constant": Input((40,), "float32", Constant(2)), "table": Tensor.from_values(np.arange(40), "float32")}
    base = case_of(
        lambda x, variance, constant, table: x * constant / np.sqrt(variance) + table,
        {"x": MATRIX, "variance": Input((12, 40), "float32", Normal(1, 0.1)), **fixed},
    )
    goldens = [golden for golden in map(compute, stressed(base)) if not golden.left_out]
    assert len(goldens) >= 12
    for golden in goldens:
        assert (golden.inputs["constant"].values() == 2).all() and golden.inputs["variance"].values().min() > 0.5
        assert golden.inputs["table"].data.digest == fixed["table"].data.digest


def test_arrange_sees_the_varied_inputs():
    def arrange(self, inputs, draw):
        return {"x": Tensor.from_array(np.sort(inputs["x"].values()))}

    values = under("outliers", lambda x: x + 1, {"x": MATRIX}, arrange=arrange).inputs["x"].values()
    assert (np.diff(values) >= 0).all() and np.abs(values).max() > 100


def test_zeros_meet_both_zeros_and_other_values():
    golden = under("zeros", lambda x, y: x + y, {"x": MATRIX, "y": MATRIX})
    x, y = (golden.inputs[name].values() == 0 for name in "xy")
    assert (x & y).all(-1).any() and (x & ~y).any() and (y & ~x).any()


def test_large_values_are_as_large_as_the_result_allows():
    golden = under("large", lambda x: x**3, {"x": Input((12, 40), "float16")})
    assert 10 < np.abs(golden.inputs["x"].values()).max() < 65504 ** (1 / 3)


@pytest.mark.parametrize(
    ("kind", "members", "fields", "reason"),
    [
        ("empty_row", {}, {}, "no input"),
        ("poison", {}, {}, "unread"),
        ("sliced", {"no_stress": ("layout",)}, {}, "rules it out"),
        ("large", {"check_outputs": lambda self, outputs, x: None}, {}, "own check"),
        ("subnormals", {}, {"subnormals": "flush"}, "flushed"),
        ("huge", {}, {}, "grows"),
    ],
)
def test_a_kind_that_does_not_apply_says_why(kind, members, fields, reason):
    golden = under(kind, lambda x: x + 1, {"x": MATRIX}, fields, **members)
    assert reason in golden.left_out and not golden.error and not golden.tensors()


def test_a_row_that_the_reference_leaves_undefined_is_not_made():
    def softmax(x, mask):
        powers = np.exp(x) * mask
        return powers / powers.sum(-1, keepdims=True)

    mask = under("empty_row", softmax, {"x": MATRIX, "mask": Input((12, 40), "bool")}).inputs["mask"].values()
    assert mask.any(-1).all() and mask.all(-1).any()


def test_poison_fills_exactly_the_padding():
    lengths = np.array([3, 0, 8, 5])
    inputs = {"x": Input((4, 2, 8, 3), "bfloat16"), "lengths": Tensor.from_values(lengths, "int32")}
    golden = under("poison", lambda x, lengths: np.stack([x[i, :, :n].sum(1) for i, n in enumerate(lengths)]), inputs)
    assert (np.isnan(golden.inputs["x"].values()) == (np.arange(8) >= lengths[:, None])[:, None, :, None]).all()


def test_an_element_that_is_only_compared_is_no_padding():
    assert under("poison", lambda x: np.where(x > 4, x, 0) + 1, {"x": MATRIX}).left_out


def test_a_row_that_may_win_a_scatter_is_no_padding():
    def scatter(table, index, source):
        table[index] = source
        return {"table": table}

    inputs = {"table": MATRIX, "index": Tensor.from_values([1, 1, 5], "int64"), "source": Input((3, 40), "float32")}
    golden = under("poison", scatter, inputs)
    assert np.isnan(golden.inputs["table"].values()[1]).all() and not np.isnan(golden.inputs["source"].values()).any()


def test_an_input_that_is_written_is_not_broadcast():
    golden = under("broadcast", lambda x, y: {"y": x + y}, {"x": MATRIX, "y": MATRIX})
    assert golden.inputs["x"].view.strides == (0, 1) and golden.inputs["y"].view is None


def test_a_callers_data_keeps_its_sign_and_comes_first():
    own = Tensor.from_values(np.random.default_rng(0).random((12, 40)), "float32")
    goldens = {
        case.stress: compute(case)
        for case in stressed(case_of(lambda x: x + 1, {"x": Input(own.shape, own.dtype, Given(own))}))
    }
    assert all(golden.inputs["x"].values().min() > 0 for golden in goldens.values() if not golden.left_out)
    state = goldens["state"]
    assert state.earlier_inputs["x"].data.digest == own.data.digest != state.inputs["x"].data.digest


def test_tiny_is_tiny_whatever_the_callers_scale():
    own = Tensor.from_values(np.random.default_rng(0).uniform(1, 100, (12, 40)), "float32")
    golden = under("tiny", lambda x: x / x.sum(), {"x": Input(own.shape, own.dtype, Given(own))})
    assert 1e-3 < golden.inputs["x"].values().max() < 2e-2


def test_huge_grows_the_named_axis_and_reaches_its_end(monkeypatch):
    class Gather(Operator):
        name, grows = "gather", "slots"
        slots: int = 6

        def inputs(self):
            return {
                "state": Input((self.slots, 10), "float16"),
                "index": Input((3,), "int32", Uniform(0, self.slots - 1)),
            }

        def reference(self, state, index):
            return state[index]

    base = Case(id="a", op="gather", operator=as_operator(Gather)(), origin="")
    assert 2**31 < stressed(base, ["huge"])[0].operator.slots * 10 < 1.01 * 2**31
    monkeypatch.setattr(deriving, "HUGE_ELEMENTS", 1000)
    golden = compute(*stressed(base, ["huge"]))
    assert golden.params["slots"] == 102 and golden.inputs["index"].values().max() == 101


def test_gen_keeps_what_applies_and_remembers_what_does_not(tmp_path):
    suite, path = tmp_path / "suite.yaml", tmp_path / "golden.h5"
    suite.write_text("""
        defaults: {op: fft_c2c, params: {shape: [4, 8]}}
        cases: [{id: a, stress: [large, poison, state]}, {id: b, stress: false}, {id: c}]
    """)
    first, second = pipeline.gen(suite, path), pipeline.gen(suite, path)
    with Reader(path, GOLDEN) as file:
        assert list(file.cases) == ["a", "a.stress=large", "a.stress=state", "b", "c"] == list(second.reused)
        assert file.cases["a.stress=state"].earlier_inputs["x"].data.digest == file.cases["a"].inputs["x"].data.digest
    assert list(first.left_out) == ["a.stress=poison"] and second.left_out == first.left_out
    everywhere = pipeline.gen(suite, path, stress=True, dry_run=True).sizes
    assert {name[0] for name in everywhere if name.endswith("=tiny")} == {"a", "c"}


@pytest.mark.parametrize("kind", OPERATORS, ids=lambda kind: kind.name)
def test_planted_bugs_are_caught_and_right_kernels_pass(kind, monkeypatch):
    """A slice of the study: smaller ranges would miss the bugs of size, so few operators explore."""
    tally, explores = Tally(), kind.name in ("embedding", "int8_matmul")
    planted(kind, tally, held_out=False, explored=12 * explores, seed=0)
    missed = {bug.partition(": ")[2] for bug, kinds in tally.caught.items() if not kinds}
    needs_a_shape = {"tail padded with 0", "last core's rows", "mean over the padded width", "tail under 32 bytes lost"}
    assert missed <= needs_a_shape | {"maximum misses the tail", "index held in float16"}
    assert tally.right_runs > 10 and not tally.right_failures


@pytest.mark.parametrize("name", ["alibi_attention", "add_layer_norm"])
def test_right_fused_kernels_pass(name):
    fused(FUSED[name], tally := Tally(), dtypes=["float16"], references=["torch"], seed=0)
    assert tally.right_runs > 30 and not tally.right_failures
