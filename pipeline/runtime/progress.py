"""A progress bar, on terminals only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], object]]:
    """Yields a function to call after each case."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit="case", leave=False) as bar:
        yield bar.update
