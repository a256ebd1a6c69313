"""References as users write them, with right answers that differ and wrong ones that come close."""

from itertools import product

import numpy as np
import pytest
import torch

from pipeline.core.params import Params
from pipeline.core.records import GoldenCase
from pipeline.core.tensors import Tensor
from pipeline.numerics.reference import Reference, run_reference
from pipeline.ops import undefined
from pipeline.stages.compare.case import judge_case
from scripts.choices_study.study import examine
from scripts.choices_study.tasks import TASKS


class Golden:
    def __init__(self, function, library="numpy", *, dtypes=None, any_tie_order=False, **inputs):
        self.runs = 0

        def counted(**given):
            self.runs += 1
            return function(**given)

        stored = {name: Tensor.from_array(np.asarray(values)) for name, values in inputs.items()}
        reference = Reference(counted, library=library, dtypes=dtypes or {}, any_tie_order=any_tie_order)
        self.case = GoldenCase(id="case", op="op", params=Params(), outputs=run_reference(reference, stored))

    def judged(self, *results):
        outputs = self.case.outputs.items()
        actual = {
            name: Tensor.from_values(given, out.dtype) for (name, out), given in zip(outputs, results, strict=True)
        }
        return list(judge_case(self.case, actual).values())

    def accepts(self, *results):
        return all(result.passed for result in self.judged(*results))


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("task", "dtype"),
    [*product(TASKS, ["float16"]), *product(["route", "grouped_route", "experts_in_a_loop", "top_p"], ["bfloat16"])],
)
def test_right_kernels_pass_and_wrong_ones_fail(task, dtype):
    trials = list(examine(task, dtype, seed=1))
    assert [trial for trial in trials if trial.right == bool(trial.objection)] == []
    assert {trial.right for trial in trials} == {True, False}
    assert max(trial.unjudged for trial in trials) < 0.02


@pytest.mark.parametrize(
    "function", [lambda x: x * 2, lambda x: np.argsort(x), lambda x: np.rint(x * 0.3), lambda x: x.argmax()]
)
def test_a_reference_with_no_open_choice_stores_no_answers(function):
    golden = Golden(function, x=f32(3, 1, 2))
    assert not any(output.answers for output in golden.case.outputs.values())
    assert golden.runs <= 2


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_documented_order_of_ties_is_owed_unless_the_operator_opts_out(library):
    x = f32(1, 5, 5, 4, 5)
    for opted_out, right in ((False, [1]), (True, [1, 2, 4])):
        golden = Golden(lambda x: x.argmax(), library, any_tie_order=opted_out, x=x)
        assert [key for key in range(-1, 6) if golden.accepts(key)] == right


def test_nan_and_infinities_tie_with_their_like():
    golden = Golden(lambda x: x.topk(3).indices, "torch", x=f32(np.inf, np.nan, 3, np.inf, np.nan, -np.inf))
    assert golden.accepts([1, 4, 0]) and golden.accepts([4, 1, 3])
    assert not golden.accepts([0, 1, 4]) and not golden.accepts([1, 4, 2])


@pytest.mark.filterwarnings("error")
def test_an_answer_may_hold_an_infinity():
    golden = Golden(lambda x: x.scatter(0, x.topk(1).indices, -torch.inf) * 3, "torch", x=f32(2, 2, 1))
    assert golden.accepts([-np.inf, 6, 3]) and golden.accepts([6, -np.inf, 3])
    assert not golden.accepts([-np.inf, -np.inf, 3]) and not golden.accepts([6, 6, 3])


def test_large_integers_do_not_tie_by_being_rounded():
    golden = Golden(lambda x: np.argsort(x), x=2**60 + np.array([1, 0, 1, 2]))
    assert golden.accepts([1, 2, 0, 3]) and not golden.accepts([0, 1, 2, 3])


def test_one_slot_of_a_partition_may_hold_any_key_tied_for_it():
    x = f32(9, 4, 1, 4, 7, 4, 0, 8)
    golden = Golden(lambda x: (np.partition(x, 3)[3], np.argpartition(x, 3)[3]), x=x)
    assert [key for key in range(8) if golden.accepts(4, key)] == [1, 3, 5]
    assert not golden.accepts(7, 3)


def test_a_failure_names_the_row_the_keys_and_their_scores():
    golden = Golden(lambda x: x.topk(2).indices, "torch", x=f32([9, 8, 8, 1], [7, 7.5, 7, 2]))

    def reason(row):
        return golden.judged([[0, 2], row])[0].reason

    assert "no tie explains 1 row: row 1 has 3 and lacks 1 (score 7.5)" in reason([3, 0])
    assert "row 1 has 0 again and lacks 1 (score 7.5)" in reason([0, 0])
    assert "row 1 has 2 (score 7) before 1 (score 7.5)" in reason([2, 1])
    assert "row 1 has 0 (score 7) and lacks 1 (score 7.5)" in reason([0, 2])


def test_undefined_slots_of_a_ranking_do_not_spoil_the_others():
    def best(x):
        scores, ids = x.topk(3)
        return undefined(ids, scores < 0)

    golden = Golden(best, "torch", x=f32([4, 4, -1, -2], [1, 2, 3, 0]))
    assert golden.accepts([[0, 1, 99], [2, 1, 0]]) and golden.accepts([[1, 0, 1], [2, 1, 0]])
    assert not golden.accepts([[1, 2, 0], [2, 1, 0]]) and not golden.accepts([[1, 1, 0], [2, 1, 0]])


def test_weights_must_belong_to_the_kernels_own_ids():
    def route(keys, scores):
        ids = np.argsort(-keys)[:2]
        return ids, scores[ids] / scores[ids].sum()

    golden = Golden(route, keys=f32(5, 3, 3, 1), scores=f32(1, 3, 7, 9))
    assert golden.accepts([0, 1], [1 / 4, 3 / 4]) and golden.accepts([0, 2], [1 / 8, 7 / 8])
    assert not golden.accepts([0, 2], [1 / 4, 3 / 4]) and not golden.accepts([0, 2], [1 / 4, 7 / 4])


def test_a_row_takes_one_branch_in_all_its_elements_and_outputs():
    def mix(keys, table):
        ids = np.argsort(-keys)[:, :2]
        return ids, table[ids].sum(axis=1)

    golden = Golden(mix, keys=f32([5, 3, 3], [1, 2, 3]), table=f32([1, 2], [10, 20], [100, 200]))
    assert golden.accepts([[0, 1], [2, 1]], [[11, 22], [110, 220]])
    assert golden.accepts([[0, 2], [2, 1]], [[101, 202], [110, 220]])
    assert not golden.accepts([[0, 1], [2, 1]], [[101, 202], [110, 220]])
    assert not golden.accepts([[0, 1], [2, 1]], [[11, 202], [110, 220]])


def test_rows_that_mix_are_judged_together_while_they_are_few():
    def total(keys, table):
        return table[np.argsort(-keys)[:, 0]].sum(keepdims=True)

    table = f32(1, 10, 100)
    golden = Golden(total, keys=f32([1, 1, 0], [0, 1, 1], [0, 0, 1]), table=table)
    assert [value for value in range(100, 301) if golden.accepts([value])] == [111, 120, 201, 210]
    assert Golden(total, keys=np.ones((9, 3), np.float32), table=table).judged([0])[0].unjudged == 1


def test_picks_that_feed_the_next_round_are_not_taken_for_independent_ones():
    def walk(steps):
        path = [0]
        for step in steps:
            path.append(np.argsort(-step[path[-1]])[0])
        return np.array(path[1:])

    steps = np.tile(f32([2, 1], [1, 2]), (16, 1, 1))
    steps[5, 0] = 1
    golden = Golden(walk, steps=steps)
    assert golden.accepts([0] * 16) and golden.accepts([0] * 5 + [1] * 11)
    assert not golden.accepts([0] * 5 + [1] + [0] * 10)


def test_a_half_way_case_may_go_to_either_neighbour_and_nowhere_else():
    golden = Golden(lambda x: np.rint(x / 3).astype(np.int8), x=f32(7.5, 7.4))
    assert [(a, b) for a in range(6) for b in range(6) if golden.accepts([a, b])] == [(2, 2), (3, 2)]


def test_a_float_output_takes_one_of_the_two_steps_and_nothing_between():
    golden = Golden(lambda x: np.rint(x / 3) * 3, x=f32(7.5, 7.4))
    assert [value for value in np.arange(0, 15, 1.5) if golden.accepts([value, 6])] == [6, 9]


def test_a_mask_and_what_it_hides_flip_together():
    def keep(x):
        kept = x / 3 > 1
        return kept, np.where(kept, x, 0)

    golden = Golden(keep, x=f32(3, 2, 4))
    assert golden.accepts([0, 0, 1], [0, 0, 4]) and golden.accepts([1, 0, 1], [3, 0, 4])
    assert not golden.accepts([1, 0, 1], [0, 0, 4]) and not golden.accepts([0, 1, 1], [0, 2, 4])


def test_a_count_of_doubtful_comparisons_may_be_any_of_its_values():
    golden = Golden(lambda x: (x / 3 > 1).sum(-1), x=f32([3, 3, 3, 9], [9, 9, 0, 0]))
    assert all(golden.accepts([count, 2]) for count in (1, 2, 3, 4))
    assert not golden.accepts([1, 3])


@pytest.mark.parametrize("factor", [1, 3])
def test_a_slot_may_keep_any_value_written_to_it(factor):
    def scatter(table, index, src):
        table[index] = src
        return table * factor

    golden = Golden(scatter, table=f32(0, 0), index=[0, 0, 1, 0], src=f32(1, 2, 3, 4))
    assert [value for value in range(8) if golden.accepts([value * factor, 3 * factor])] == [1, 2, 4]
    assert not golden.accepts([factor, factor])


def test_a_sum_over_several_clashes_is_counted_as_unjudged():
    def total(table, index, src):
        table[index] = src
        return table.reshape(2, 2).sum(axis=1)

    golden = Golden(total, table=f32(0, 0, 5, 6), index=[0, 0, 1, 1], src=f32(1, 2, 10, 20))
    (result,) = golden.judged([12, 11])
    assert result.passed and result.unjudged == 1
    assert not golden.accepts([12, 12])


@pytest.mark.parametrize(
    ("function", "library"),
    [
        (lambda x: np.ma.masked_array(x * 3, [0, 1, 1]), "numpy"),
        (lambda x: undefined(x * 3, np.arange(3) > 0), "numpy"),
        (lambda x: undefined(x * 3, torch.arange(3) > 0), "torch"),
    ],
)
def test_an_undefined_region_may_hold_anything(function, library):
    golden = Golden(function, library, x=f32(1, 2, 3))
    (result,) = golden.judged([3, np.nan, np.inf])
    assert result.passed and result.unjudged == 2
    assert not golden.accepts([4, 6, 9])
