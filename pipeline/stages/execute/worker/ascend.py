"""An Ascend NPU, through torch_npu."""

import os
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import torch

from pipeline.stages.execute import cann
from pipeline.stages.execute.aclnn.arguments import FORMATS
from pipeline.stages.execute.messages import OutputSpec
from pipeline.stages.execute.worker.backends import Accelerator
from pipeline.stages.execute.worker.fallback import forbidding_silent_fallback

# They change when a launch fails, and whether an overflow saturates.
_SETTINGS = {"ASCEND_LAUNCH_BLOCKING": "0", "INF_NAN_MODE_ENABLE": "1", "INF_NAN_MODE_FORCE_DISABLE": "0"}


class Ascend(Accelerator):
    cuts_storage = torch.__version__ >= "2.3"  # before, the part lacked the fields that torch_npu adds to a storage
    has_formats = True

    def __init__(self) -> None:
        self._torch_npu = import_module("torch_npu")
        self._api = self._torch_npu.npu

    def attach(self, index: int) -> str:
        self.device = f"npu:{index}"
        soc_name = self._api.get_device_name(index)
        if not soc_name:
            raise RuntimeError("the driver gives no chip name")
        self.chip = cann.chip_of(soc_name)
        self._added = cann.added_bytes(self.chip, cann.installed_version())
        return f"{self.device} ({soc_name})"

    def open(self, index: int) -> str:
        os.environ["TILE_FWK_DEVICE_ID"] = str(index)  # how PyPTO kernels learn their device
        self._api.set_device(index)
        for unit in ("matmul", "conv"):  # convolutions use HF32 unless told not to
            if settings := getattr(self._api, unit, None):
                settings.allow_hf32 = False
        return self.attach(index)

    def versions(self) -> dict[str, str]:
        return (
            super().versions()
            | {"cann": cann.installed_version()}
            | {library: _version(library) for library in ("torch_npu", "torch_sip", "pypto")}
            | {name: os.environ.get(name, default) for name, default in _SETTINGS.items()}
        )

    @contextmanager
    def launching(self, outputs: Collection[OutputSpec], launch: int) -> Iterator[None]:
        # The supervisor looks for this warning in our output, so no filter of the user's may hide it.
        warnings.filterwarnings("always", f"(?s).*{cann.CPU_FALLBACK}")
        with super().launching(outputs, launch), forbidding_silent_fallback():
            yield

    def padding(self, nbytes: int) -> int:
        return -nbytes % cann.ALIGNMENT + self._added

    def in_format(
        self, storage: Any, dtype: torch.dtype, shape: tuple[int, ...], format: str
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """`npu_format_cast` would put one of the vendor's kernels between the stored bits and the kernel under test."""
        tensor = self._torch_npu.empty_with_format(shape, dtype=dtype, device=self.device, acl_format=FORMATS[format])
        own = tensor.untyped_storage()
        if hasattr(own, "_swap_data_ptr_"):
            own._swap_data_ptr_(storage)
            return tensor, None
        if not self.cuts_storage:
            raise RuntimeError(f"{format} inputs need torch 2.3 or later")
        given, apart = (torch.empty(0, dtype=torch.uint8, device=self.device).set_(each) for each in (storage, own[:]))
        return tensor, apart.copy_(given.cpu())

    def is_fault(self, error: BaseException) -> bool:
        return super().is_fault(error) or bool(re.search(cann.FAULT, str(error)))

    def is_missing(self, error: BaseException) -> bool:
        return bool(re.search(cann.MISSING, str(error)))


def _version(library: str) -> str:
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    try:
        return str(getattr(import_module(library), "__version__", "unknown"))
    except Exception:
        return "not available"
