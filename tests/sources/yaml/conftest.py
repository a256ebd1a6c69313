from textwrap import dedent

import pytest

from pipeline.core.errors import GoldenError
from pipeline.ops.registry import Registry
from pipeline.sources.yaml import load_suite


@pytest.fixture
def load(tmp_path):
    def load(text, *, name="suite.yaml", seed=None):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return load_suite(path, Registry(), seed)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The lines of the error, without the folder."""

    def refusal(text, **options):
        with pytest.raises(GoldenError) as raised:
            load(text, **options)
        return str(raised.value).replace(f"{tmp_path}/", "").splitlines()

    return refusal
