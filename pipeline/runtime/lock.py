"""One process at a time."""

import errno
import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO


def lock(path: Path) -> BinaryIO:
    """Hold `path` until the result is closed, or raise `BlockingIOError`. Without locks on its file system, all may."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The holder may remove the folder as it leaves, so a lock counts only if its file is still in place.
        with ExitStack() as attempt, suppress(FileNotFoundError):
            file = attempt.enter_context(path.open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                attempt.pop_all()
                return file
