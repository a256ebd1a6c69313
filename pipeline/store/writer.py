"""Write a file so that what bears its final name is whole, and so that an interruption loses nothing."""

import errno
import fcntl
import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Generic

from pipeline.core.errors import GoldenError
from pipeline.core.records import CaseRecord, Header
from pipeline.store.container import Container
from pipeline.store.journal import Journal, read_journal
from pipeline.store.layout import Contents, Kind, encode
from pipeline.store.reader import Reader, kind_of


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
        self.previous = Path(f"{self._target}.prev")
        self._partial = Path(f"{self._target}.partial")
        self._continues_previous = self._partial / "continues-previous"
        self._kind: Kind[CaseRecord] = kind
        self._reading, self._compress = [Path(source) for source in reading], compress
        self._records: dict[str, bytes] = {}
        self._adding = threading.Lock()

    def __enter__(self) -> "Writer[CaseRecord]":
        self._require_replaceable(self.path)
        with ExitStack() as opened, self._writing():
            opened.enter_context(self._lock())
            opened.callback(self._tidy)
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # a full disk fails again on closing; the first error is the one to report
            self._opened.close()

    def existing(self) -> Contents[CaseRecord] | None:
        """What the file under the final name holds, if there is one that opens."""
        return self._open(self._target)

    def refuse_to_drop(self, planned: Collection[str]) -> None:
        """For a filtered run, which would otherwise replace the results of a full one."""
        existing = self.existing()
        if others := [name for name in existing.cases if name not in planned] if existing else []:
            raise GoldenError(
                f"{self.path} holds {len(others)} other case(s), such as {others[0]!r}, that this filtered run would "
                "drop: write to another path, or pass --force"
            )

    def move_aside(self, *, resuming: bool = False) -> None:
        """Rename an existing file to `previous`. With `resuming`, `interrupted` offers its cases from now on."""
        if not self._target.exists():
            return
        self._require_replaceable(self.previous)
        with self._writing():
            if resuming:
                self._continues_previous.touch()
            self._target.replace(self.previous)

    def interrupted(self) -> list[Contents[CaseRecord]]:
        """The cases that earlier, unfinished runs completed, oldest run first. `add` verifies their tensors."""
        runs = [self._open(self.previous)] if self._continues_previous.exists() else []
        runs += [read_journal(path, self._kind, self._opened) for path in sorted(self._partial.glob("*.journal"))]
        return [run for run in runs if run]

    def discard_interrupted(self) -> None:
        """Call before `begin`."""
        for path in self._work_files():
            path.unlink()

    def begin(self, header: Header) -> None:
        self._header: Header = header
        with self._writing():
            self._container = self._new_container()
            self._journal = Journal(self._container.path.with_suffix(".journal"), self._kind.name, header)
            self._opened.callback(self._journal.close)

    def add(self, record: CaseRecord) -> None:
        """Store one case for good; from any thread. Raises `DamagedFile`, storing nothing, if a tensor's source is."""
        tensors = record.tensors()
        for tensor in tensors.values():
            tensor.data.verify()
        encoded = encode(record)
        with self._adding, self._writing():
            self._journal.add(encoded, self._container.add(record.id, tensors))
            self._records[record.id] = encoded

    def commit(self) -> None:
        records = [self._records[name] for name in self._header.plan.cases]
        with self._writing():
            container = self._compressed() if self._compress else self._container
            container.finish(self._kind.name, self._header, records)
            if self._target.exists():
                # A power cut must not trade the earlier file for one that had not reached the disk.
                with container.path.open("rb") as file:
                    os.fsync(file.fileno())
            container.path.replace(self._target)
            self.discard_interrupted()

    def _new_container(self) -> Container:
        container = Container(self._partial / f"{time.time_ns()}-{os.getpid()}.h5")
        self._opened.callback(container.close)
        return container

    def _compressed(self) -> Container:
        """Compressed chunks cannot be found again after a kill, so they are made last, from the plain file."""
        self._container.close()
        container, written = self._new_container(), read_journal(self._journal.path, self._kind, self._opened)
        assert written
        for record in written.cases.values():
            container.add_compressed(record.id, record.tensors())
        return container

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

    def _lock(self) -> BinaryIO:
        path = self._partial / "lock"
        while True:
            self._partial.mkdir(parents=True, exist_ok=True)
            # The holder removes the folder as it leaves, so a lock counts only if its file is still in place.
            with ExitStack() as attempt, suppress(FileNotFoundError):
                file = attempt.enter_context(path.open("ab"))
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise GoldenError(f"another command is writing {self.path}") from None
                except OSError as error:
                    # No locks on this file system. Each writer has files of its own, so none can corrupt another's.
                    if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                        raise
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    attempt.pop_all()
                    return file

    def _work_files(self) -> list[Path]:
        return [path for name in ("continues-previous", "*.journal", "*.h5") for path in self._partial.glob(name)]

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
