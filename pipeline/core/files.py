"""Plain files, as every command treats them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pipeline.core.errors import GoldenError


def require_file(path: Path) -> None:
    if not path.is_file():
        raise GoldenError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")


def read_text(raw: bytes, path: Path) -> str:
    """A file as editors and spreadsheets save it: UTF-8, GBK or UTF-16."""
    with suppress(UnicodeDecodeError):  # short UTF-8 can pass for GBK, and would be taken for it
        return raw.decode("utf-8-sig")
    from charset_normalizer import from_bytes

    found = from_bytes(raw, cp_isolation=["gb18030", "utf_16"], threshold=1.0).best()
    if found is None:
        raise GoldenError(f"{path} is not text in UTF-8, GBK or UTF-16")
    return str(found)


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
