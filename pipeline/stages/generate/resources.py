"""Refuse, before any work, what this machine has no room for."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pipeline.core.errors import GoldenError
from pipeline.core.notation import byte_size
from pipeline.sources.case import Case

_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def machine_memory() -> int:
    """In bytes; a container's limit counts."""
    limits = [text for path in _CGROUP_LIMITS if path.exists() and (text := path.read_text().strip()).isdecimal()]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, limits)])


def require_memory(cases: Sequence[Case]) -> None:
    """A case's inputs and goldens are in memory together."""
    memory = machine_memory()
    for case in cases:
        if case.nbytes > memory:
            raise GoldenError(
                f"{case.origin}: case {case.id!r} needs at least {byte_size(case.nbytes)} of memory, "
                f"and this machine has {byte_size(memory)}"
            )


def require_disk(path: Path, nbytes: int) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if nbytes > (free := shutil.disk_usage(folder).free):
        raise GoldenError(
            f"{path} needs about {byte_size(nbytes)}, and the disk has {byte_size(free)} free; "
            "--dry-run lists the cases' sizes"
        )
