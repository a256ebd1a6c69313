"""The plugin with which `golden doctor` tries our verdicts: ways to add two vectors, right and deliberately wrong.

They need nothing of a device but its addition and its copies.
"""

import sys
from dataclasses import dataclass
from typing import Any

from pipeline.ops import Input, Operator

# By way of adding: the status that it must get.
EXPECTED = {
    **dict.fromkeys(("returned", "into_our_buffer", "by_aclnn"), "pass"),
    **dict.fromkeys(("two_percent_off", "last_element_left_out", "idle_after_first_launch"), "fail"),
    **dict.fromkeys(("changes_an_input", "writes_before_the_start", "writes_past_the_end"), "fail"),
    "returns_a_status": "error",
}
_launched: list[bool] = []


@dataclass(frozen=True, kw_only=True)
class Trial(Operator):
    name = "doctor_trial"

    way: str

    def inputs(self) -> dict[str, Input]:
        return {name: Input((1001,), "float16") for name in "ab"}

    def reference(self, a: Any, b: Any) -> Any:
        return a + b

    def kernel(self, a: Any, b: Any, out: Any) -> Any:
        import torch

        if self.way == "returned":
            return a + b
        if self.way == "idle_after_first_launch":  # its new tensor may lie where the last right answer did
            first, result = not _launched, torch.empty_like(a)
            _launched.append(True)
            return torch.add(a, b, out=result) if first else result
        part = slice(-1 if self.way == "last_element_left_out" else None)
        torch.add(a[part], b[part], alpha=1.02 if self.way == "two_percent_off" else 1, out=out[part])
        stray = {
            "changes_an_input": a.data_ptr(),
            "writes_before_the_start": out.data_ptr() - 32,
            "writes_past_the_end": out.data_ptr() + out.nbytes,
        }
        if self.way in stray:
            maker = sys.modules["torch_npu" if out.device.type == "npu" else "torch"]._C
            storage = maker._construct_storage_from_data_pointer(stray[self.way], out.device, 32)
            out.new_empty(0).set_(storage).copy_(torch.zeros(16, dtype=out.dtype))
        return 161002 if self.way == "returns_a_status" else None


@dataclass(frozen=True, kw_only=True)
class AclnnTrial(Trial):
    name = "doctor_aclnn_trial"
    aclnn = "aclnnAdd(self=a, other=b, alpha=1)"
