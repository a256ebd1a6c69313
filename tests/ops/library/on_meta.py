"""Call the vendor's function for every case of the suite on tensors without data, and print what it returns."""

import inspect
import json

import torch
import torch_npu.op_plugin.meta  # noqa: F401

from pipeline.core.dtypes import get_dtype
from pipeline.core.torch_tensors import torch_type
from tests.ops.library.suite import CASES

found = {}
for case in CASES:
    slots, kernel = case.operator.inputs(), case.operator.kernel_ascend
    inputs = {
        name: slots[name]
        and torch.empty(slots[name].shape, dtype=torch_type(get_dtype(slots[name].dtype)), device="meta")
        for name in inspect.signature(kernel).parameters
    }
    try:
        results = kernel(**inputs)
        found[case.id] = [[str(y.dtype), *y.shape] for y in (results if type(results) is tuple else [results])]
    except Exception as error:
        found[case.id] = repr(error)
print(json.dumps(found))
