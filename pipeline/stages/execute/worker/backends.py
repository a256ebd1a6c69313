"""The kinds of device. Ascend has a file of its own."""

import platform
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pipeline.core.errors import GoldenError
from pipeline.core.parallel import cores
from pipeline.core.torch_tensors import DTYPE_OF
from pipeline.stages.execute.messages import OutputSpec
from pipeline.stages.execute.worker.sentinels import fill, sentinel

_FAULT = re.compile("can't allocate memory|out of bounds for storage|CUDA error")


def host_bytes(nbytes: int) -> torch.Tensor:
    return torch.empty(nbytes, dtype=torch.uint8, device="cpu")  # a kernels file may have set another default device


class Backend:
    """The CPU, and the base of the others."""

    chip = "cpu"
    device = "cpu"
    cuts_storage = True  # a part of a storage can be a storage
    has_formats = False  # elsewhere a FRACTAL_NZ input is the plain matrix

    def count(self) -> int:
        return cores()

    def attach(self, index: int) -> str:
        """Use this device, and return its name. No setting of the process changes."""
        return f"cpu:{index} ({platform.machine()})"

    def open(self, index: int) -> str:
        """Likewise, in a process of our own: also make it current, and set it up for testing."""
        return self.attach(index)

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def synchronize(self) -> None:
        """Launches are queued, so this is where they fail."""

    def timed(self, launch: Callable[[], Any]) -> tuple[Any, float]:
        """What `launch` returned, once the device has finished, and the milliseconds it took."""
        start = time.perf_counter()
        returned = launch()
        return returned, 1e3 * (time.perf_counter() - start)

    def launching(self, outputs: Collection[OutputSpec], launch: int) -> AbstractContextManager[Any]:
        """Make outputs that the kernel allocates itself start as sentinels, not as zeros or the last right answer."""
        return _DirtyEmpty(launch)

    def padding(self, nbytes: int) -> int:
        """How far past so many bytes the vendor's own kernels may write."""
        return 0

    def in_format(
        self, storage: Any, dtype: torch.dtype, shape: tuple[int, ...], format: str
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """A tensor of that format over the storage; or else over a copy, whose bytes come second."""
        raise NotImplementedError

    def probe(self) -> None:
        """Check the values, since a failed queue drops work without a word."""
        host = torch.arange(1, 257, dtype=torch.float32, device="cpu")
        on_device = host.to(self.device)
        doubled, _ = self.timed(lambda: on_device + on_device)
        if not torch.equal(doubled.cpu(), 2 * host):
            raise GoldenError("it gave a wrong sum")

    def is_healthy(self) -> bool:
        return True

    def is_fault(self, error: BaseException) -> bool:
        """Whether what a kernel raised tells of the device or of memory, and not of its inputs."""
        return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or bool(_FAULT.search(str(error)))

    def is_missing(self, error: BaseException) -> bool:
        """Whether it tells that there is no kernel to try."""
        return False


class _DirtyEmpty(TorchFunctionMode):
    """The CPU has no caching allocator to prepare."""

    _ALLOCATORS = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)

    def __init__(self, launch: int) -> None:
        self._launch = launch

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self._ALLOCATORS and result.is_cpu and result.dtype in DTYPE_OF and result.layout == torch.strided:
            fill(host_bytes(0).set_(result.untyped_storage()).numpy(), sentinel(DTYPE_OF[result.dtype], self._launch))
        return result


class Accelerator(Backend):
    """torch.npu mirrors torch.cuda."""

    _api: Any

    def count(self) -> int:
        return int(self._api.device_count()) if self._api.is_available() else 0

    def synchronize(self) -> None:
        self._api.synchronize(self.device)

    def is_healthy(self) -> bool:
        try:
            self.probe()
        except Exception:
            return False
        return True

    def timed(self, launch: Callable[[], Any]) -> tuple[Any, float]:
        with self._api.device(self.device):
            start, end = (self._api.Event(enable_timing=True) for _ in range(2))
            self.synchronize()
            start.record()
            returned = launch()
            end.record()
            self.synchronize()
            return returned, float(start.elapsed_time(end))

    @contextmanager
    def launching(self, outputs: Collection[OutputSpec], launch: int) -> Iterator[None]:
        """A caching allocator serves a request from the block of that size that was just freed.

        Small blocks come from a crowded pool, in which a workspace may take the first one, so several are prepared.
        """
        blocks = []
        for output in outputs:
            fill((host := host_bytes(output.nbytes)).numpy(), sentinel(output.dtype, launch))
            blocks += [host.to(self.device) for _ in range(4 if output.nbytes < 1 << 20 else 1)]
            del host
        self.synchronize()
        del blocks
        yield


class Cuda(Accelerator):
    chip = "cuda"
    _api = torch.cuda

    def attach(self, index: int) -> str:
        self.device = f"cuda:{index}"
        return f"{self.device} ({torch.cuda.get_device_name(index)})"

    def open(self, index: int) -> str:
        torch.cuda.set_device(index)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        return self.attach(index)

    def versions(self) -> dict[str, str]:
        return super().versions() | {"cuda": str(torch.version.cuda)}


def backend_named(name: str) -> Backend:
    if name == "ascend":
        from pipeline.stages.execute.worker.ascend import Ascend

        return Ascend()
    return Cuda() if name == "cuda" else Backend()


def backend_of(device: torch.device) -> Backend:
    """For launching where the caller's tensors live."""
    if device.type not in ("cpu", "cuda", "npu"):
        raise GoldenError(f"kernels cannot be launched on the device {device}")
    backend = backend_named("ascend" if device.type == "npu" else device.type)
    backend.attach(device.index or 0)
    return backend
