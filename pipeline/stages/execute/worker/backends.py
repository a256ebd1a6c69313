"""The kinds of device."""

import os
import platform
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pipeline.core.parallel import cores
from pipeline.core.torch_tensors import DTYPE_OF
from pipeline.stages.execute import cann
from pipeline.stages.execute.messages import OutputSpec
from pipeline.stages.execute.worker.buffers import filled, sentinel


class Cpu:
    chip = "cpu"
    device = "cpu"
    is_ascend = False

    def count(self) -> int:
        return cores()

    def open(self, index: int) -> str:
        """Make the device current and return its name."""
        return f"cpu:{index} ({platform.machine()})"

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def timed(self, launch: Callable[[], Any]) -> tuple[Any, float]:
        """What `launch` returned, once the device has finished, and the milliseconds it took."""
        start = time.perf_counter()
        returned = launch()
        return returned, 1e3 * (time.perf_counter() - start)

    @contextmanager
    def dirty_allocator(self, outputs: Collection[OutputSpec]) -> Iterator[None]:
        """Make outputs that the kernel allocates itself start as sentinels, not as zeros or the last right answer."""
        with _DirtyEmpty():
            yield


class _DirtyEmpty(TorchFunctionMode):
    """The CPU has no caching allocator to prepare."""

    _ALLOCATORS = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self._ALLOCATORS and result.is_cpu and result.dtype in DTYPE_OF and result.layout == torch.strided:
            storage = result.untyped_storage()
            storage.copy_(filled(storage.nbytes(), sentinel(DTYPE_OF[result.dtype])).untyped_storage())
        return result


class _Accelerator(Cpu):
    """torch.npu mirrors torch.cuda."""

    _api: Any

    def count(self) -> int:
        return int(self._api.device_count()) if self._api.is_available() else 0

    def timed(self, launch: Callable[[], Any]) -> tuple[Any, float]:
        start, end = (self._api.Event(enable_timing=True) for _ in range(2))
        self._api.synchronize()
        start.record()
        returned = launch()
        end.record()
        self._api.synchronize()  # launches are queued, so this is where they fail
        return returned, float(start.elapsed_time(end))

    @contextmanager
    def dirty_allocator(self, outputs: Collection[OutputSpec]) -> Iterator[None]:
        """A caching allocator serves a request from the block of that size that was just freed.

        Small blocks come from a crowded pool, in which a workspace may take the first one, so several are prepared.
        """
        blocks = [
            filled(output.nbytes, sentinel(output.dtype)).to(self.device)
            for output in outputs
            for _ in range(4 if output.nbytes < 1 << 20 else 1)
        ]
        self._api.synchronize()
        del blocks
        yield


class Cuda(_Accelerator):
    chip = "cuda"
    _api = torch.cuda

    def open(self, index: int) -> str:
        self.device = f"cuda:{index}"
        torch.cuda.set_device(index)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        return f"{self.device} ({torch.cuda.get_device_name(index)})"

    def versions(self) -> dict[str, str]:
        return super().versions() | {"cuda": str(torch.version.cuda)}


class Ascend(_Accelerator):
    is_ascend = True

    def __init__(self) -> None:
        import_module("torch_npu")
        self._api = getattr(torch, "npu")  # noqa: B009 - added by the import

    def open(self, index: int) -> str:
        self.device = f"npu:{index}"
        os.environ["TILE_FWK_DEVICE_ID"] = str(index)  # how PyPTO kernels learn their device
        self._api.set_device(index)
        soc_name = self._api.get_device_name(index)
        if not soc_name:
            raise RuntimeError("the driver gives no chip name")
        self.chip = cann.chip_of(soc_name)
        for unit in ("matmul", "conv"):  # convolutions use HF32 unless told not to
            if settings := getattr(self._api, unit, None):
                settings.allow_hf32 = False
        return f"{self.device} ({soc_name})"

    def versions(self) -> dict[str, str]:
        return (
            super().versions()
            | {"cann": cann.installed_version()}
            | {library: _version(library) for library in ("torch_npu", "torch_sip", "pypto")}
            | {"ASCEND_LAUNCH_BLOCKING": os.environ.get("ASCEND_LAUNCH_BLOCKING", "0")}
        )

    def timed(self, launch: Callable[[], Any]) -> tuple[Any, float]:
        # The supervisor looks for this warning in our output, so no filter of the user's may hide it.
        warnings.filterwarnings("always", f"(?s).*{cann.CPU_FALLBACK}")
        return super().timed(launch)


def _version(library: str) -> str:
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    try:
        return str(getattr(import_module(library), "__version__", "unknown"))
    except Exception:
        return "not available"


Backend = Cpu
BACKENDS: dict[str, type[Backend]] = {"ascend": Ascend, "cpu": Cpu, "cuda": Cuda}
