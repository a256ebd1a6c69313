"""Outputs files that were set aside: `<name>.prev`, then `<name>.prev.2` and so on for those that hold less."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.core.errors import GoldenError
from pipeline.store.layout import OUTPUTS
from pipeline.store.reader import Reader


class _Results(NamedTuple):
    """The cases for which a file holds what a kernel gave. Errors, as from a lost device, are not among them."""

    all: frozenset[str]
    fresh: frozenset[str]  # not stale


class Earlier:
    """Only for the holder of the writer's lock. A file that does not open as outputs is never touched."""

    def __init__(self, target: Path) -> None:
        self._target = target
        self._read: dict[int, _Results | None] = {}  # by inode, which a file keeps when it is renamed

    def place_for_target(self) -> Path:
        """The first place that is free, or whose every result the file under the final name has renewed.

        Beyond `.prev`, a result that it merely kept will do, or each filtered run would leave one more copy.
        """
        results = self._results(self._target) or _Results(frozenset(), frozenset())
        for number in itertools.count(1):
            if not os.path.lexists(place := self._place(number)):
                break
            if (
                (held := self._results(place))
                and held.all <= results.all
                and (number > 1 or held.fresh <= results.fresh)
            ):
                break
        return place

    def newest_first(self) -> list[Path]:
        named = self._target.parent.glob(f"{glob.escape(self._target.name)}.prev*")
        ours = [path for path in named if re.search(r"\.prev(\.\d+)?$", path.name) and self._results(path) is not None]
        return sorted(ours, key=lambda path: (path.stat().st_mtime_ns, path.name), reverse=True)

    def thin_out(self) -> None:
        """Once a run has replaced all results, only the fullest earlier file and the newest are worth their room."""
        if not os.path.lexists(self._place(2)) or not (files := self.newest_first()):
            return
        fullest = max(files, key=lambda path: len(held.fresh) if (held := self._results(path)) else 0)
        for path in set(files) - {fullest, files[0]}:
            path.unlink()
        self._close_up(sorted({fullest, files[0]}, key=lambda path: path != fullest))

    def _close_up(self, files: Sequence[Path]) -> None:
        for number, path in enumerate(files, 1):
            if not os.path.lexists(self._place(number)):
                path.replace(self._place(number))

    def _place(self, number: int) -> Path:
        return Path(f"{self._target}.prev" + f".{number}" * (number > 1))

    def _results(self, path: Path) -> _Results | None:
        if (inode := path.lstat().st_ino) not in self._read:
            try:
                with Reader(path, OUTPUTS) as file:
                    stale = {case.id: case.stale for case in file.cases.values() if case.results}
                self._read[inode] = _Results(frozenset(stale), frozenset(name for name in stale if not stale[name]))
            except GoldenError:
                self._read[inode] = None
        return self._read[inode]
