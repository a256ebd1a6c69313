"""Launching a plain function in this process."""

import numpy as np
import pytest
import torch
from msgspec import structs

from pipeline.core.dtypes import DTYPES
from pipeline.core.judges import Output, Unjudged
from pipeline.core.tensors import InMemory, Tensor, View
from pipeline.stages.execute.messages import Job
from pipeline.stages.execute.worker.backends import backend_of
from pipeline.stages.execute.worker.calling import by_keyword
from pipeline.stages.execute.worker.running import run_job
from tests.stages.execute.goldens import case, doubling, output, tensor


def run(function, golden, launches=2, **traits):
    job = Job.load(golden)
    kernel = by_keyword(function, job)
    return run_job(job, type(kernel)(**vars(kernel) | traits), backend_of(torch.device("cpu")), launches)


def copying(x):
    return case("copy", {"x": x}, {"y": output(x)})


def as_bytes(y):
    return y.view(torch.uint8).view(len(y), -1)


@pytest.mark.parametrize("launches", [2, 5])
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_two_sentinels_find_what_is_unwritten_and_make_no_second_result(dtype, launches):
    def skips_the_middle(x, y):
        as_bytes(y)[::2] = as_bytes(x)[::2]

    outcome = run(skips_the_middle, copying(Tensor(dtype, (3,), InMemory(np.ones(3 * dtype.itemsize, "u1")))), launches)
    assert len(outcome.results) == 1
    assert outcome.unwritten["y"].bits().tolist() == [False, True, False]


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_a_result_that_equals_a_sentinel_is_no_unwritten_element(dtype):
    every_pattern = Tensor.from_bits(np.arange(2 ** DTYPES[dtype].bits).astype(f"u{DTYPES[dtype].itemsize}"), dtype)
    outcome = run(lambda x, y: y.copy_(x), copying(every_pattern))
    assert (len(outcome.results), outcome.unwritten) == (1, {})


def test_the_second_sentinel_shows_a_maximum_that_starts_from_the_buffer():
    outcome = run(lambda x, y: torch.fmax(x, y, out=y), copying(tensor([1, 2])))
    assert [result["y"].values().max() > 2 for result in outcome.results] == [False, True]


def test_an_imaginary_part_that_is_left_out_counts():
    def real_only(x):
        y = torch.empty_like(x)
        y.real = x.real
        return y

    assert run(real_only, copying(tensor([1j, 2], "complex64"))).unwritten["y"].bits().all()


def refusing(error, at=0):
    calls = iter(range(9))

    def kernel(x):
        if next(calls) == at:
            raise error
        return 2 * x

    return kernel


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (refusing(ValueError("too wide")), "refused"),
        (lambda x, y: 161002, "refused"),
        (refusing(ValueError("only now"), at=1), ""),
        (refusing(NameError("a typing mistake")), ""),
        (lambda x: None, ""),
        (refusing(MemoryError()), "fault"),
        (lambda x: x.as_strided((99,), (1,)), "fault"),
    ],
)
def test_only_a_clear_no_at_the_first_launch_is_a_refusal(kernel, cause):
    outcome = run(kernel, doubling("double"))
    assert (outcome.status, outcome.cause) == ("error", cause)


def test_a_refusal_keeps_its_traceback_and_the_damage_done_before_it():
    def spoils_and_refuses(x):
        x.zero_()
        raise ValueError("no")

    outcome = run(spoils_and_refuses, doubling("double"))
    assert outcome.reason == "ValueError: no"
    assert "in spoils_and_refuses" in outcome.log
    assert "input x was changed" in outcome.violations[0]


def test_each_launch_gets_the_stored_inputs_whatever_the_last_did_to_them():
    seen = []

    def kernel(x, scratch):
        seen.append((x.shape, scratch.tolist()))
        scratch.zero_()
        return x.unsqueeze_(0)[0]

    x = tensor([1, 2])
    outcome = run(kernel, case("c", {"x": x, "scratch": x}, {"y": output(x)}, may_change=("scratch",)), launches=3)
    assert (seen, outcome.violations) == ([((2,), [1, 2])] * 3, ())


def test_earlier_inputs_show_state_that_outlives_a_call():
    cache = {}
    outcome = run(
        lambda x: cache.setdefault(x.shape, 2 * x), doubling("c", size=2, earlier_inputs={"x": tensor([5, 6])})
    )
    assert [result["y"].values().tolist() for result in outcome.results] == [[10, 12]]


@pytest.mark.parametrize("view", [View((3, 4), (0, 1)), View((2, 3), (1, 2)), View((2, 2), (4, 2), 1)])
def test_a_layout_reaches_the_kernel(view):
    def kernel(x):
        assert (x.shape, x.stride(), x.storage_offset()) == (view.shape, view.strides, view.offset)
        return x

    x = structs.replace(tensor(np.arange(8)), view=view)
    [result] = run(kernel, case("c", {"x": x}, {"y": output(tensor(x.values()))})).results
    assert (result["y"].values() == x.values()).all()


def test_a_vendors_api_takes_and_gives_4_bit_elements_two_to_a_byte():
    x, seen = tensor([[1, 2, 3, -1], [0, 0, 0, 0]], "int4"), []
    for packed in (False, True):
        [result] = run(lambda x: seen.append(x[0].tolist()) or x.clone(), copying(x), 1, packed=packed).results
        assert (result["y"].values() == x.values()).all()
    assert seen == [[1, 2, 3, 15], [0x21, 0xF3]]


def test_a_vendors_api_gets_a_transposed_4_bit_input_halved_along_its_contiguous_axis():
    def kernel(x):
        assert (x.shape, x.stride()) == ((2, 2), (1, 2))
        return x.T

    stored = tensor(np.arange(8).reshape(2, 4), "int4")
    golden = case("c", {"x": structs.replace(stored, view=View((4, 2), (1, 4)))}, {"y": output(stored)})
    assert run(kernel, golden, packed=True).results[0]["y"].data.digest == stored.data.digest


@pytest.mark.parametrize("kernel", [lambda x: x, lambda x: (None, x), lambda x: (-x, x), lambda x, spare: x])
def test_an_unjudged_output_may_be_left_out(kernel):
    x = tensor([1, 2])
    spare = Output(dtype=x.dtype, shape=x.shape, judge=Unjudged(why="the golden gives none"))
    [result] = run(kernel, case("c", {"x": x}, {"spare": spare, "y": output(x)})).results
    assert result["y"].values().tolist() == [1, 2]
