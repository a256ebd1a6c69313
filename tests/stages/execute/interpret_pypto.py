"""Run our PyPTO kernel through the real package's graph interpreter: `python interpret_pypto.py GOLDEN`.

Each case is held against its golden in the folder `<id>+0`, and against one that is off by 3 in `<id>+3`. This patches
private parts of PyPTO 0.2.0, as the vendor's own CPU tests do, and wants a scratch working directory and HOME.
"""

import ctypes
import multiprocessing
import os
import sys
from itertools import product
from pathlib import Path

import pypto
import torch
from pypto.frontend.parser import entry

from pipeline.core.torch_tensors import to_torch
from pipeline.ops.library.cast_matmul import pypto_kernel
from pipeline.store import GOLDEN, Reader


def hand_over_cpu_tensors(tensors):
    pypto.pypto_impl.SetVerifyData(entry._pto_to_tensor_data(tensors), [], entry._pto_verify_datas.get_data())


def compile_only(self, tensors, definitions):
    with pypto.options("jit_scope"):
        self._set_config_option()
        pypto.pypto_impl.DeviceInit()
        self.compile(self._convert_tensors_with_metadata(tensors, definitions))


entry.JitCallableWrapper._setup_verify_data = staticmethod(hand_over_cpu_tensors)
entry.JitCallableWrapper._execute_kernel = compile_only


def interpret(case, shift, folder):
    os.chdir(folder)
    a, b = (to_torch(case.inputs[name]) for name in "ab")
    expected = torch.from_numpy(case.outputs["out"].expected.values() + shift)
    expected = expected.to(getattr(torch, case.params["out_dtype"]))
    pypto.set_verify_options(enable_pass_verify=True, pass_verify_pass_filter=[])
    pypto.set_verify_golden_data(goldens=[None, None, expected])
    # Without CANN the package compiles for A2, which lacks the fused path, so stop before the passes that need it.
    pypto.set_host_options(compile_stage=pypto.CompStage.TENSOR_GRAPH)
    pypto_kernel.launch(a, b, torch.zeros_like(expected), pypto_kernel.Plan.of(case.params))
    ctypes.CDLL(None).exit(0)  # the report is flushed by a C++ destructor


entry.BuildOnlineManager().build_and_load_calculator()  # slow, so done once and inherited
with Reader(sys.argv[1], GOLDEN) as golden:
    for case, shift in product(golden.cases.values(), (0, 3)):
        (folder := Path(f"{case.id}+{shift}")).mkdir()
        process = multiprocessing.get_context("fork").Process(target=interpret, args=(case, shift, folder))
        process.start()
        process.join()
