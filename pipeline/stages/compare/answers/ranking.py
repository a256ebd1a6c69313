"""Go through a ranking a few rows at a time: what the kernel's picks lead to, and which of them are wrong."""

from collections.abc import Mapping

import numpy as np

from pipeline.core.answers import Ranking
from pipeline.core.dtypes import Array
from pipeline.core.judges import Output
from pipeline.core.notation import counted
from pipeline.core.parallel import ranges
from pipeline.core.tensors import Tensor
from pipeline.stages.compare.answers.offers import Offers, take
from pipeline.stages.compare.answers.picks import Picks, follower_of

_STEP = 1 << 18  # entries of a table at a time
_ROWS_NAMED = 3


class Followed:
    """`offers` has what each follower holds where the picks are right, and what the reference gave elsewhere."""

    def __init__(
        self, ranking: Ranking, followers: list[str], outputs: Mapping[str, Output], actual: Mapping[str, Tensor]
    ) -> None:
        self._ranking, self._outputs, self._actual = ranking, outputs, actual
        records = [ranking, *(follower_of(outputs[name]) for name in followers)]
        tensors = [tensor for record in records for tensor in record.tensors().values()]
        for tensor in tensors:
            tensor.data.verify()  # before they are used to size and index arrays
        step = max(1, _STEP * ranking.rows.size // max(tensor.size for tensor in tensors))
        parts: dict[str, list[Offers]] = {name: [] for name in followers}
        right = []
        for span in ranges(ranking.rows.size, step):
            picks = Picks(ranking, span, outputs, actual)
            right.append(picks.right)
            for name in followers:
                parts[name].append(picks.offers(name))
        self._wrong = np.flatnonzero(~np.concatenate(right))
        self.offers = {name: self._joined(outputs[name], parts.pop(name)) for name in followers}

    def objection(self, branch_of_unit: Array | None) -> str:
        ranking, wrong, lead = self._ranking, self._wrong, self._outputs[self._ranking.leads[0]]
        assert lead.answers and lead.expected
        rows, size = take(ranking.rows, wrong), lead.expected.size
        firsts = ranking.layout.places(rows, ranking.k)[:, 0] * (size // (ranking.layout.count * ranking.k))
        counts = np.ones(wrong.size, bool)
        if lead.answers.units and branch_of_unit is not None:
            counts &= take(ranking.branches, wrong) == branch_of_unit[lead.answers.units.of(firsts, size)]
        named = sorted(zip(rows[counts].tolist(), wrong[counts].tolist(), strict=True))
        reasons = [
            f"row {row} {Picks(ranking, (at, at + 1), self._outputs, self._actual).fault()}"
            for row, at in named[:_ROWS_NAMED]
        ]
        return f"no tie explains {counted(len(named), 'row')}: {'; '.join(reasons)}" if named else ""

    def _joined(self, output: Output, parts: list[Offers]) -> Offers:
        offers = Offers(*map(np.concatenate, zip(*parts, strict=True)))
        if follower_of(output).kind != "count":
            return offers
        assert output.expected
        changes = np.bincount(offers.positions, offers.values).astype(np.int64)
        moved = np.flatnonzero(changes)
        return Offers.exact(moved, take(output.expected, moved) + changes[moved])
