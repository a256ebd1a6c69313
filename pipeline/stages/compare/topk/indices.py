"""Judge top-k indices by what they mean, in any order."""

import bisect
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.boxes import index_of
from pipeline.core.dtypes import Array, decode
from pipeline.core.notation import listed
from pipeline.core.parallel import parallel_map
from pipeline.core.results import Finding, Mismatch, OutputResult
from pipeline.stages.compare.diagnosis.charts import Heat
from pipeline.stages.compare.judge import axis_names, blank_result
from pipeline.stages.compare.pairs import MOST_THREADS, Span
from pipeline.stages.compare.tally import SHOWN
from pipeline.stages.compare.topk.picks import Ranking, Rows

_MISSED = "missing"
_EXTRA = "extra, scoring clearly below the cut"


@dataclass
class _Faults:
    """Of some rows. `examples` are the first few wrong rows, and `worst` is the wrongest."""

    mismatches: int = 0
    rows: int = 0
    by_rule: Counter[str] = field(default_factory=Counter)
    examples: list[int] = field(default_factory=list)
    worst: tuple[int, int] = (0, 0)  # mismatches, minus the row


def judge_indices(ranking: Ranking, *, explain: bool) -> OutputResult:
    heat = Heat(ranking.output) if explain and ranking.expected.size else None
    parts = parallel_map(lambda span: _count(ranking, span, heat), ranking.spans(), most=MOST_THREADS)
    for tensor in ranking.tensors:
        tensor.data.verify()
    mismatches = sum(part.mismatches for part in parts)
    if not mismatches:
        return blank_result(ranking.output, "topk", passed=True)

    by_rule = sum((part.by_rule for part in parts), Counter[str]())
    wrong_rows, worst_row = sum(part.rows for part in parts), -max(part.worst for part in parts)[1]
    examples = [row for part in parts for row in part.examples][:SHOWN]
    worst = _mismatches(ranking, worst_row)
    return blank_result(
        ranking.output,
        "topk",
        passed=False,
        reason=f"{wrong_rows:,} of {ranking.judge.visible.size:,} rows are wrong: "
        + "; ".join(f"{count:,} {rule}" for rule, count in by_rule.most_common()),
        mismatches=mismatches,
        worst_index=worst[0].index,
        first_mismatches=[mismatch for row in examples for mismatch in _mismatches(ranking, row)][:SHOWN],
        worst_mismatches=worst,
        diagnosis=[_finding(ranking, row) for row in dict.fromkeys([*examples, worst_row])] if explain else [],
        error_map=heat and heat.finished(),
    )


def indices_pass(ranking: Ranking) -> bool:
    """Only the verdict, stopping at the first wrong rows."""
    return all(
        rows.identical or not any(mask.any() for mask in _broken_rules(rows).values())
        for span in ranking.spans()
        for rows in ranking.rows(span)
    )


def _broken_rules(rows: Rows) -> dict[str, Array]:
    """Masks over the picks; the one for missed keys is over the expected keys."""
    repeated, untaken = rows.repeated_and_untaken()
    outsiders = rows.valid & (rows.rank < 0) & ~repeated
    unnamed = rows.due & ~rows.valid
    return {
        "not -1 in the padding": ~rows.due & (rows.picks != -1),
        "-1 where a key is due": unnamed & (rows.picks == -1),
        "out of range or hidden by the mask": unnamed & (rows.picks != -1),
        "repeated": repeated,
        _EXTRA: outsiders & ~rows.tied(outsiders, rows.picks),
        _MISSED: untaken & ~rows.tied(untaken, rows.expected),
    }


def _count(ranking: Ranking, span: Span, heat: Heat | None) -> _Faults:
    faults = _Faults()
    for rows in ranking.rows(span):
        if rows.identical:
            continue
        broken = {rule: mask for rule, mask in _broken_rules(rows).items() if mask.any()}
        if not broken:
            continue
        if heat:
            heat.add(rows.first * ranking.k, np.where(np.any(list(broken.values()), axis=0), np.inf, 0).ravel())
        counts = {rule: mask.sum(axis=1) for rule, mask in broken.items()}
        faults.by_rule.update({rule: int(count.sum()) for rule, count in counts.items()})
        # A wrong pick also leaves a right key out, and the two are one mistake.
        missed = counts.pop(_MISSED, 0)
        per_row = np.maximum(sum(counts.values()), missed)
        wrong = np.flatnonzero(per_row) + rows.first
        faults.mismatches += int(per_row.sum())
        faults.rows += wrong.size
        faults.examples = [*faults.examples, *wrong[:SHOWN].tolist()][:SHOWN]
        faults.worst = max(faults.worst, (int(per_row.max()), -(rows.first + int(per_row.argmax()))))
    return faults


def _row(ranking: Ranking, row: int) -> tuple[Rows, dict[str, Array], Array]:
    """One row, the slots that break each rule, and the scores of the expected keys."""
    rows = next(ranking.rows((row, row + 1)))
    scores = ranking.judge.scores
    scores.data.verify()
    values = decode(scores.read(row * ranking.k, (row + 1) * ranking.k), scores.dtype).astype(np.float64)
    return rows, {rule: np.flatnonzero(mask) for rule, mask in _broken_rules(rows).items()}, values


def _mismatches(ranking: Ranking, row: int) -> list[Mismatch]:
    rows, broken, _ = _row(ranking, row)
    missed = broken.pop(_MISSED)
    entries = sorted((int(slot), rule) for rule, slots in broken.items() for slot in slots[:SHOWN])[:SHOWN]
    if not entries:  # tied keys took the place of better ones
        outsiders = np.flatnonzero(rows.valid & (rows.rank < 0))[: min(SHOWN, missed.size)]
        entries = [(int(slot), "tied at the cut, but displaces a better key") for slot in outsiders]
    wanted = iter(rows.expected[0, missed].tolist())
    return [
        Mismatch(
            index=index_of(row * ranking.k + slot, ranking.output.shape),
            expected=next(wanted, "a tied key") if rows.due[0, slot] else -1,
            actual=int(rows.picks[0, slot]),
            error="-",
            limit="-",
            note=rule,
        )
        for slot, rule in entries
    ]


def _finding(ranking: Ranking, row: int) -> Finding:
    rows, broken, scores = _row(ranking, row)
    evidence = []
    for rule, slots in broken.items():
        if slots.size and rule == _MISSED:
            keys = [f"{rows.expected[0, slot]} (score {scores[slot]:.6g})" for slot in slots[:4]]
            evidence.append(f"{rule}: {listed(keys, total=slots.size)}")
        elif slots.size:
            evidence.append(f"{rule}: {listed(list(dict.fromkeys(rows.picks[0, slots].tolist())))}")
    seen = f"sees {int(rows.visible[0]):,} keys"
    if rows.visible[0] > ranking.k:
        seen += f", and the best {ranking.k:,} score {scores[-1]:.6g} or more"
    return Finding(kind="topk", message=f"{_place(ranking, row)} {seen}; {'; '.join(evidence)}")


def _place(ranking: Ranking, row: int) -> str:
    """Such as `batch 1, query 3`, also where the batches are packed along one axis."""
    output, words = ranking.output, []
    index = index_of(row, output.shape[:-1])
    for axis, (name, position) in enumerate(zip(axis_names(output), index, strict=False)):
        if ends := output.edges.get(name):
            batch = bisect.bisect_right(ends, position)
            words.append(f"{name} {position} (batch {batch}, position {position - (ends[batch - 1] if batch else 0)})")
        elif output.shape[axis] > 1 or axis < max(len(index) - 1, 1):
            words.append(f"{name} {position}")
    return ", ".join(words) or "the row"
