"""Write a file so that what bears its final name is whole, and so that an interruption loses nothing."""

import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Generic

from pipeline.core.errors import GoldenError
from pipeline.core.records import CaseRecord, Header
from pipeline.runtime.lock import lock
from pipeline.store.container import Container, require_storable
from pipeline.store.earlier import Earlier
from pipeline.store.journal import Journal, read_journal
from pipeline.store.layout import OUTPUTS, Contents, Kind, encode
from pipeline.store.reader import Reader, kind_of


class WouldDrop(GoldenError):
    """The file holds results that the command was not asked to replace, so it stays where it is."""


class Writer(Generic[CaseRecord]):
    """The one writer of `path`. Within `with`: `begin`, `add` each planned case, `commit`.

    Work in progress lies in `<path>.partial/`, and stays there unless it is committed. `reading` names the command's
    input files, none of which may be written over.
    """

    def __init__(
        self, path: Path | str, kind: Kind[CaseRecord], *, reading: Iterable[Path | str] = (), compress: bool = False
    ) -> None:
        self.path = Path(path)
        # Write through a symbolic link, as any program would: it may lead to a larger disk.
        self._target = Path(os.path.realpath(self.path))
        self._earlier = Earlier(self._target)
        self._partial = Path(f"{self._target}.partial")
        self._continues = self._partial / "continues"  # names the file that a resumed run set aside
        self._kind: Kind[CaseRecord] = kind
        self._reading, self._compress = [Path(source) for source in reading], compress
        self._records: dict[str, bytes] = {}
        self._adding = threading.Lock()
        self._only: frozenset[str] | None = None

    def __enter__(self) -> "Writer[CaseRecord]":
        self._require_replaceable(self.path)
        with ExitStack() as opened, self._writing():
            try:
                # Each writer has files of its own, so even without locks none can corrupt another's.
                opened.enter_context(lock(self._partial / "lock"))
            except BlockingIOError:
                raise GoldenError(f"another command is writing {self.path}") from None
            opened.callback(self._tidy)
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # a full disk fails again on closing; the first error is the one to report
            self._opened.close()

    def existing(self) -> Contents[CaseRecord] | None:
        """What the file under the final name holds, if there is one that opens."""
        return self._open(self._target)

    def latest(self) -> Contents[CaseRecord] | None:
        """The same, or else what the file that was last set aside holds."""
        return self.existing() or next(map(self._open, self._earlier.newest_first()), None)

    def limit_to(self, cases: Collection[str]) -> None:
        """This run replaces only these cases, so interrupted runs and files set aside keep what else they hold."""
        self._only = frozenset(cases)

    def refuse_to_drop(self, planned: Collection[str]) -> None:
        """`limit_to`, for a run that would otherwise replace a file with other cases."""
        self.limit_to(planned)
        existing = self.existing()
        if others := sorted(existing.cases.keys() - planned) if existing else []:
            raise WouldDrop(
                f"{self.path} holds {len(others)} other case(s), such as {others[0]!r}, that this command would "
                "drop: write to another path, or pass --force"
            )

    def move_aside(self, *, resuming: bool = False) -> None:
        """Free the final name of an earlier run's outputs. With `resuming`, `interrupted` offers them from now on."""
        if self._kind is not OUTPUTS or not self._target.exists():
            return
        with self._writing():
            if not self._target.stat().st_size:
                self._target.unlink()
                return
            place = self._earlier.place_for_target()
            if resuming:
                self._continues.write_bytes(os.fsencode(place.name))
            else:
                self._continues.unlink(missing_ok=True)
            self._target.replace(place)

    def interrupted(self) -> list[Contents[CaseRecord]]:
        """The cases that earlier, unfinished runs completed, oldest run first. `add` verifies their tensors."""
        runs = {path: self._journaled(path) for path in self._partial.glob("*.journal")}
        if self._continues.exists():
            path = self._target.parent / os.fsdecode(self._continues.read_bytes())
            if (run := self._open(path)) and any(
                getattr(case, "cause", "") == "not_run" for case in run.cases.values()
            ):
                runs[path] = run  # its devices were lost, so it too is unfinished
        return [
            run for path in sorted(runs, key=lambda path: (path.stat().st_mtime_ns, path.name)) if (run := runs[path])
        ]

    def discard_interrupted(self) -> None:
        """Call before `begin`. A run that holds cases beyond `limit_to` stays, for `--resume`."""
        spared = set()
        if self._only is not None:
            runs = {path.stem: self._journaled(path) for path in self._partial.glob("*.journal")}
            spared = {stem for stem, run in runs.items() if run and run.cases.keys() - self._only}
        for path in self._work_files():
            if path.stem not in spared:
                path.unlink()

    def begin(self, header: Header) -> None:
        self.move_aside()
        self._header: Header = header
        with self._writing():
            self._container = self._new_container()
            self._journal = Journal(self._container.path.with_suffix(".journal"), self._kind.name, header)
            self._opened.callback(self._journal.close)

    def add(self, record: CaseRecord) -> None:
        """Store one case for good; from any thread. After `DamagedFile` or `Unstorable`, nothing was stored."""
        tensors = record.tensors()
        require_storable(tensors)
        for tensor in tensors.values():
            tensor.data.verify()
        encoded = encode(record)
        with self._adding, self._writing():
            self._journal.add(encoded, self._container.add(record.id, tensors))
            self._records[record.id] = encoded

    def commit(self, header: Header | None = None) -> None:
        """A `header` replaces the one that the run began with, and may plan fewer cases."""
        header = header or self._header
        records = [self._records[name] for name in header.plan.cases]
        with self._writing():
            container = self._compressed() if self._compress else self._container
            container.finish(self._kind.name, header, records)
            if self._target.exists() or self._continues.exists():
                # A power cut must not trade the earlier file for one that had not reached the disk.
                with container.path.open("rb") as file:
                    os.fsync(file.fileno())
            container.path.replace(self._target)
            self._journal.path.unlink()
            self.discard_interrupted()
            if self._only is None and self._kind is OUTPUTS:
                self._earlier.thin_out()

    def _new_container(self) -> Container:
        container = Container(self._partial / f"{time.time_ns()}-{os.getpid()}.h5")
        self._opened.callback(container.close)
        return container

    def _compressed(self) -> Container:
        """Compressed chunks cannot be found again after a kill, so they are made last, from the plain file."""
        self._container.close()
        container, written = self._new_container(), self._journaled(self._journal.path)
        assert written
        for record in written.cases.values():
            container.add_compressed(record.id, record.tensors())
        return container

    def _journaled(self, path: Path) -> Contents[CaseRecord] | None:
        return read_journal(path, self._kind, self._opened)

    def _open(self, path: Path) -> Contents[CaseRecord] | None:
        try:
            reader = self._opened.enter_context(Reader(path, self._kind))
        except GoldenError:
            return None
        return Contents(reader.header, reader.cases)

    def _require_replaceable(self, path: Path) -> None:
        if not path.exists():
            return
        if any(source.exists() and path.samefile(source) for source in self._reading):
            raise GoldenError(f"refusing to replace {path}: it is also an input of this command")
        if path.is_file() and not path.stat().st_size:
            return
        try:
            found = kind_of(path)
        except GoldenError as error:
            raise GoldenError(f"{error}; refusing to replace it: remove it or choose another path") from None
        if found is not self._kind:
            raise GoldenError(f"refusing to replace {path}, {found.phrase}, with {self._kind.phrase}")

    def _work_files(self) -> list[Path]:
        return [path for name in ("continues", "*.journal", "*.h5") for path in self._partial.glob(name)]

    def _tidy(self) -> None:
        if not self._work_files():
            (self._partial / "lock").unlink()
            self._partial.rmdir()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
            raise GoldenError(f"cannot write {self.path}: {' '.join(cause.split())}") from None


def set_aside(path: Path | str, *, reading: Iterable[Path | str] = (), resuming: bool = False) -> None:
    """If `path` is an outputs file that no command is writing, and is not among `reading`, free its name."""
    if Path(path).is_file():
        with suppress(GoldenError), Writer(path, OUTPUTS, reading=reading) as writer:
            writer.move_aside(resuming=resuming)


@contextmanager
def aside_on_failure(path: Path | str, *, reading: Iterable[Path | str] = (), resuming: bool = False) -> Iterator[None]:
    """Around all of a command that writes outputs: if it fails, yesterday's do not stay under today's name."""
    try:
        yield
    except WouldDrop:
        raise
    except BaseException:
        set_aside(path, reading=reading, resuming=resuming)
        raise
