"""The judges of top-k indices, and of the values beside them."""

from collections.abc import Iterator

import numpy as np

from pipeline.core.judges import Elementwise
from pipeline.core.results import OutputResult
from pipeline.stages.compare.elementwise import ValueJudge
from pipeline.stages.compare.faults import replaced, right_values
from pipeline.stages.compare.judge import Launch, OutputJudge
from pipeline.stages.compare.pairs import Pairs
from pipeline.stages.compare.planted import Values
from pipeline.stages.compare.topk.indices import indices_pass, judge_indices
from pipeline.stages.compare.topk.picks import ByKey, Ranking


class IndexJudge(OutputJudge):
    def result(self) -> OutputResult:
        return judge_indices(_ranking(self.launch, self.name), explain=self.launch.rules.explain)

    def passes(self) -> bool:
        return indices_pass(_ranking(self.launch, self.name))

    def faults(self) -> Iterator[tuple[str, Values]]:
        ranking = _ranking(self.launch, self.name)
        right, k, visible = right_values(ranking.expected), ranking.k, ranking.judge.visible.values().reshape(-1)
        longest, shortest = int(visible.argmax()), int(visible.argmin())
        first = longest * k
        if min(visible[longest], k) > 1:
            yield "repeated index", replaced(right, first + 1, first + 2, right(first, first + 1)[0])
        if visible[shortest] < k:
            yield "dirty padding", replaced(right, (shortest + 1) * k - 1, (shortest + 1) * k, 0)
        yield "mask off by one", replaced(right, first, first + 1, int(visible[longest]))

    def blind(self) -> Values | None:
        """Keys 0, 1, 2, ... and the right padding. Values beside the keys would need the scores all the same."""
        if any(_follows(self.launch, name) == self.name for name in self.launch.case.outputs):
            return None
        ranking = _ranking(self.launch, self.name)
        right = right_values(ranking.expected)
        return lambda start, stop: np.where(right(start, stop) < 0, -1, np.arange(start, stop) % ranking.k)


class KeyedValueJudge(ValueJudge):
    def misfit(self) -> str:
        indices = _follows(self.launch, self.name)
        unmatched = self.launch.misfit(indices) and f"cannot be matched to its keys, since {indices} is misshapen"
        return super().misfit() or unmatched

    def pairs(self) -> Pairs:
        ranking = _ranking(self.launch, _follows(self.launch, self.name))
        return ByKey(self.output, self.launch.actual[self.name], ranking)


def _ranking(launch: Launch, name: str) -> Ranking:
    return Ranking(launch.case.outputs[name], launch.actual[name])


def _follows(launch: Launch, name: str) -> str:
    judge = launch.case.outputs[name].judge
    return judge.follows or "" if isinstance(judge, Elementwise) else ""
