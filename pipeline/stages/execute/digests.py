"""Name code by its content, so that it does not matter where it lies."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import xxhash

from pipeline.runtime.reads import answer

VARIABLE = "$"  # begins the name of a variable of the environment


def digest_of(name: str, environment: Mapping[str, str] = os.environ) -> str:
    """Of a variable's value, which may be a secret; of a file; or of the Python files of a package."""
    if name.startswith(VARIABLE):
        return combined([repr(environment.get(name.removeprefix(VARIABLE)))])
    if Path(name).is_dir():
        return combined(answer("file", str(path)) for path in Path(name).rglob("*.py"))
    return answer("file", name)


def combined(digests: Iterable[str]) -> str:
    return xxhash.xxh3_128_hexdigest(repr(sorted(set(digests))).encode())
