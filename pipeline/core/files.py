"""Plain files, as every command treats them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pipeline.core.errors import GoldenError


def require_file(path: Path) -> None:
    if not path.is_file():
        raise GoldenError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file under its final name is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
