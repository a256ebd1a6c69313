"""Gather the rows of a ranking, branch by branch, and store them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pipeline.core.answers import Follower, Ranking
from pipeline.core.dtypes import Array
from pipeline.core.tensors import Tensor
from pipeline.numerics.choices.followers import Reading, Tables
from pipeline.numerics.choices.found import Found, store_bounds, store_integers
from pipeline.numerics.choices.site import Candidates, Site
from pipeline.numerics.outputs import store_golden


@dataclass
class Listing:
    site: Site  # of the plain run, like the tables
    reading: Reading
    tables: Tables
    found: Mapping[str, Found]
    _columns: dict[tuple[str, str], list[Array]] = field(default_factory=dict)

    def add(self, branch: int, rows: Array, candidates: Candidates, tables: Tables) -> None:
        """The `rows` under the mask."""
        self._give_up(rows & ~tables.complete)
        listed = rows[:, None] & (np.arange(candidates.keys.shape[1]) < candidates.counts[:, None])
        columns = {("", name): column[listed] for name, column in zip(candidates._fields[:3], candidates, strict=False)}
        columns["", "rows"], columns["", "counts"] = np.flatnonzero(rows), candidates.counts[rows]
        columns["", "branches"] = np.full(np.count_nonzero(rows), branch, np.uint8)
        for name, table in tables.by_output.items():
            columns[name, "values"], columns[name, "bounds"] = (side[np.nonzero(listed)] for side in table)
        for key, column in columns.items():
            self._columns.setdefault(key, []).append(column)

    def store(self) -> None:
        columns, site, found = (
            {key: np.concatenate(parts) for key, parts in self._columns.items()},
            self.site,
            self.found,
        )
        if not columns["", "rows"].size:
            return
        leads, scores = (
            self.reading.leads({name: output.plain for name, output in found.items()}),
            columns["", "scores"],
        )
        narrow = scores.astype(np.float32)
        found[leads[0]].ranking = Ranking(
            layout=site.layout,
            k=site.k,
            leads=leads,
            backwards=self.reading.backwards,
            negated=site.negated,
            stable=site.stable,
            cuts=site.cuts,
            rows=store_integers(columns["", "rows"]),
            branches=Tensor.from_array(columns["", "branches"]),
            ends=store_integers(columns["", "counts"].cumsum()),
            keys=store_integers(columns["", "keys"]),
            scores=Tensor.from_array(narrow if np.array_equal(narrow, scores) else scores),
            margins=store_bounds(columns["", "margins"]),
        )
        for name, kind in self.reading.kinds.items():
            values, bounds = columns.get((name, "values")), columns.get((name, "bounds"))
            found[name].follower = Follower(
                holder=leads[0],
                kind="value" if kind == "score" else kind,
                values=None if values is None else store_golden(values, found[name].plain.dtype),
                bounds=None if bounds is None else store_bounds(bounds),
            )

    def _give_up(self, rows: Array) -> None:
        """Rows with more candidates than could be tried lose their tables, and with those perhaps the picks."""
        kinds, site = self.reading.kinds, self.site
        readable = not {"key", "slot"}.isdisjoint(kinds.values())
        for name, kind in kinds.items() if rows.any() else ():
            if kind in ("value", "share") or not readable:
                output = self.found[name]
                where = (
                    rows[site.layout.of(np.arange(output.plain.size), output.plain.size)]
                    if kind != "count"
                    else slice(None)
                )
                output.give_up(where)
