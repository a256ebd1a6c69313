import json

import pytest

import pipeline
from pipeline.store import GOLDEN, Reader


class Project:
    """A folder with a suite and its golden file."""

    def __init__(self, folder):
        self.folder, self.suite, self.golden = folder, folder / "suite.json", folder / "golden.h5"

    def write(self, cases, **top):
        """`cases` maps ids to the keys that differ from a small FFT's."""
        cases = [{"id": name, "op": "fft_c2c", "params": {"shape": [2, 8]}} | keys for name, keys in cases.items()]
        self.suite.write_text(json.dumps({"cases": cases, **top}))

    def gen(self, cases=None, **options):
        if cases is not None:
            self.write(cases)
        return pipeline.gen(self.suite, self.golden, **options)

    def read(self):
        with Reader(self.golden, GOLDEN) as reader:
            for case in reader.cases.values():
                for tensor in case.tensors().values():
                    tensor.data.verify()
            self.header = reader.header
            return reader.cases

    def digests(self):
        return {name: case.inputs_digest() for name, case in self.read().items()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
