"""Write case files and plugins, and take rows as far as a verdict."""

import csv
import textwrap

import numpy as np

import pipeline
from pipeline.core.tensors import Tensor
from pipeline.sources.ttk import load_cases
from pipeline.stages.compare.case import judge_case
from pipeline.stages.compare.rules import Rules
from pipeline.stages.generate.golden import compute

KERNEL = {
    "testcase_name": "case",
    "op_name": "op",
    "input_shapes": "((4, 8),)",
    "input_dtypes": "('float32',)",
    "output_shapes": "((4, 8),)",
    "output_dtypes": "('float32',)",
}
GOLDEN = '__golden__ = {"kernel": {"op": "golden"}}\n'
INPUT = '__input__ = {"kernel": {"op": "inputs"}}\n'


def kernel_row(dtype=None, **cells):
    return KERNEL | ({"input_dtypes": dtype, "output_dtypes": dtype} if dtype else {}) | cells


def e2e_row(api, shapes, dtypes="float32", **cells):
    return {"testcase_name": api, "api_name": api, "tensor_view_shapes": shapes, "tensor_dtypes": dtypes} | cells


class Bench:
    def __init__(self, folder):
        self.folder, self.plugins = folder, folder / "plugins"
        self.plugins.mkdir()

    def write(self, name, code):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(code))
        return path

    def plugin(self, code, declaring=GOLDEN, name="golden.py"):
        return self.write(f"plugins/{name}", f"import numpy as np\n{textwrap.dedent(code)}\n{declaring}")

    def csv(self, *rows, name="cases.csv"):
        path = self.folder / name
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
            writer.writeheader()
            writer.writerows(rows)
        return path

    def cases(self, *rows, seed=None):
        return load_cases(self.csv(*rows), [self.plugins], seed)

    def golden(self, row, seed=None):
        [case] = self.cases(row, seed=seed)
        golden = compute(case)
        assert golden.error is None, golden.error
        return golden

    def run(self, *rows, **options):
        golden, outputs = self.folder / "golden.h5", self.folder / "outputs.h5"
        assert pipeline.gen(self.csv(*rows), golden, plugins=[self.plugins]).failed == {}
        pipeline.exec(golden, outputs, backend="cpu", **options)
        return pipeline.compare(golden, outputs, allow_backends="cpu").cases

    def error(self, row):
        [case] = self.cases(row)
        return compute(case).error


def values(golden, name):
    return golden.inputs[name].values().astype(np.float64)


def expected(golden, name="output0"):
    return golden.outputs[name].expected.values()


def passes(golden, *results):
    actual = {
        name: Tensor.from_values(result, output.dtype)
        for (name, output), result in zip(golden.outputs.items(), results, strict=True)
    }
    return all(result.passed for result in judge_case(golden, actual, Rules(explain=False)).values())
