"""Turn the files that a harness wrote into outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pipeline.core.chips import not_for
from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Outcome
from pipeline.store import Reader
from pipeline.store.raw.exporting import is_as_exported, read_entry
from pipeline.store.raw.history import History
from pipeline.store.raw.manifest import MANIFEST, CaseEntry, describe_case, read_manifest


@dataclass(frozen=True, kw_only=True)
class Imported:
    path: Path
    ran: tuple[str, ...]
    skipped: Mapping[str, str]  # by id: why
    failed: Mapping[str, str]  # by id: what is wrong with its files. Each is an `error` in the outputs file.


class Export:
    """A finished export that came from this golden file."""

    def __init__(self, folder: Path, golden: Reader[GoldenCase], *, again: bool) -> None:
        manifest = read_manifest(folder)
        if manifest is None:
            raise GoldenError(f"{folder} has no {MANIFEST}: give the folder that `golden export` wrote")
        if manifest.finished_ns is None:
            raise GoldenError(f"the export into {folder} was interrupted: export again")
        self._folder, self._finished_ns = folder, manifest.finished_ns
        self._again, self._history = again, History(folder, manifest)
        self.cases: dict[str, CaseEntry] = {}
        for entry in manifest.cases:
            case = golden.cases.get(entry.id)
            today = case and describe_case(case, entry.folder, manifest.format)
            if not today or _identity(today) != _identity(entry):
                why = "has other inputs, parameters or outputs there" if today else "is not there"
                raise GoldenError(
                    f"{folder} was not exported from {golden.path}: case {entry.id!r} {why}. "
                    "Export again, or import with the golden file that it came from"
                )
            self.cases[entry.id] = entry

    def remember(self) -> None:
        """Note which files were read, so that they cannot stand in for a later run whose harness crashed."""
        self._history.save()

    def oldest_output(self, cases: list[GoldenCase]) -> float | None:
        """In seconds since the epoch."""
        paths = [self._folder / each.file for case in cases for each in self.cases[case.id].outputs]
        return min((path.stat().st_mtime for path in paths if path.is_file() and path.stat().st_size), default=None)

    def outcome(self, case: GoldenCase, *, only_for: str | None, kernel: str, device: str) -> Outcome:
        """With `only_for`, a chip, a case for other products is skipped."""
        entry = self.cases[case.id]
        outcome = partial(
            Outcome, id=case.id, op=case.op, inputs_digest=entry.inputs_digest, kernel=kernel, device=device
        )
        if only_for and (reason := not_for(only_for, case.products)):
            return outcome(status="skipped", reason=reason)
        if case.expect_error is not None:
            return outcome(status="skipped", reason="the kernel must refuse this case, which files cannot show")
        try:
            self._require_written(entry)
            result = {each.name: read_entry(self._folder, each) for each in entry.outputs}
            read = zip(entry.outputs, result.values(), strict=True)
            doubts = [self._history.doubt(each.file, tensor.data.digest) for each, tensor in read if each.bytes]
            if (doubt := next(filter(None, doubts), None)) and not self._again:
                raise GoldenError(f"{doubt}; to import that same run once more, pass --again")
        except (GoldenError, OSError) as error:
            return outcome(status="error", reason=str(error))
        return outcome(status="ran", results=[result], launches=1)

    def _require_written(self, entry: CaseEntry) -> None:
        for each in entry.outputs:
            if not (path := self._folder / each.file).is_file() or (each.bytes and not path.stat().st_size):
                raise GoldenError(f"the harness did not write {path}")
            # A copy that keeps times can bring back what an earlier run left on the other machine.
            if each.bytes and path.stat().st_mtime_ns < self._finished_ns:
                raise GoldenError(
                    f"{path} is older than the export: it is left from an earlier run, or a clock is wrong"
                )
        for each in entry.inputs:  # they need not travel back from the host
            if (path := self._folder / each.file).exists() and not is_as_exported(self._folder, each):
                raise GoldenError(f"{path} has changed since the export, so the kernel may have had other inputs")


def _identity(entry: CaseEntry) -> object:
    return entry.inputs_digest, entry.inputs, entry.outputs
