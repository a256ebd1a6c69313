"""What was imported from an export before.

New bytes prove a new run. The same bytes may be a right kernel's second run, or the files of the first. A later time
tells those apart, but only while nothing has copied the folder without keeping times.
"""

import os
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.store.raw.manifest import Manifest

Record = TypeVar("Record")


class _Import(Struct):
    untouched_ns: int  # the latest time of the files that no harness writes: the inputs, and these records
    files: dict[str, tuple[str, int]]  # by output file: its digest and its time


class History:
    """Each import has a record of its own, so that an older copy of the folder, copied back, overwrites none."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        # Not hidden, since `cp -r cases/*` and CI artifacts leave those out; no folder, since scripts loop over those.
        stem = f"imported-{manifest.finished_ns}"
        count = len(list(folder.glob(f"{stem}-*.json")))
        *earlier, self._record = (folder / f"{stem}-{number}.json" for number in range(count + 1))
        self._folder = folder
        imports = [_read(path, _Import) for path in earlier]
        older = folder / ".imported.json"  # from release 0.1, which kept times alone
        self._undigested = _read(older, dict[str, int]) if older.exists() else {}
        self._digests = {(file, digest) for each in imports for file, (digest, _) in each.files.items()}
        self._times = {(file, time) for each in imports for file, (_, time) in each.files.items()}
        untouched = [*earlier, *(folder / each.file for case in manifest.cases for each in case.inputs)]
        self._now = _Import(max((path.stat().st_mtime_ns for path in untouched if path.exists()), default=0), {})
        self._copied = bool(imports) and self._now.untouched_ns > imports[-1].untouched_ns

    def doubt(self, file: str, digest: str) -> str | None:
        """Note an output file, and say why it may not be from a new run."""
        path = self._folder / file
        time = path.stat().st_mtime_ns
        self._now.files[file] = digest, time
        if (file, digest) not in self._digests and self._undigested.get(file) != time:
            return None
        if self._copied:
            return (
                f"{path} holds the bytes that were imported before, and the folder has been copied since, so nothing "
                "shows that the harness ran again: export again before each run"
            )
        if (file, time) in self._times or self._undigested.get(file) == time:
            return f"{path} was imported before, and the harness has not written it since"
        return None

    def save(self) -> None:
        with replacing(self._record) as file:
            file.write(msgspec.json.encode(self._now))
        os.utime(self._record, ns=(self._now.untouched_ns, self._now.untouched_ns))


def _read(path: Path, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, OSError) as error:
        raise GoldenError(f"{path} is damaged ({error}): export again, and run the harness again") from None
