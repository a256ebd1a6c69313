"""A torch device named `npu` whose memory is the CPU's. It is no simulator: it only has the documented traps.

FAKE_SOC names the chip and FAKE_DEVICES counts the cards. In the folder FAKE_STATE, each vendor launch adds a line to
`launches`, and a file `sick-N` makes card N drop all work.
"""

import os
import time
from pathlib import Path

import torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

SOC = os.environ["FAKE_SOC"]
IS_950 = SOC.startswith("Ascend950")
STATE = Path(os.environ["FAKE_STATE"])
aten = torch.ops.aten


class Queue:
    """A failed launch is reported once, at the next synchronize. From then on all work is dropped without a word."""

    card = 0
    unreported = None
    failed = False
    dispatching = False

    @classmethod
    def fail(cls, message):
        cls.failed, cls.unreported = True, message
        folder = Path(os.environ["ASCEND_PROCESS_LOG_PATH"], "debug", f"device-{cls.card}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"device-{os.getpid()}_20260101.log").write_text(f"[ERROR] AICORE: {message}\n")

    @classmethod
    def dead(cls):
        return cls.failed or (STATE / f"sick-{cls.card}").exists()


class Event:
    def __init__(self, enable_timing=False):
        self.enable_timing = enable_timing

    def record(self):
        self.time = time.perf_counter()

    def elapsed_time(self, end):
        assert self.enable_timing
        return 1e3 * (end.time - self.time)


class Api(_DummyBackendModule):
    Event = Event

    def device_count(self):
        return int(os.environ.get("FAKE_DEVICES", 1))

    def is_available(self):
        return self.device_count() > 0

    def set_device(self, index):
        Queue.card = index

    def current_device(self):
        return Queue.card

    def get_device_name(self, index=None):
        return SOC

    def synchronize(self):
        message, Queue.unreported = Queue.unreported, None
        if message:
            raise RuntimeError(message)


_blocks = []


def allocate(shape, dtype):
    """A caching allocator: new memory is zero, and a freed block comes back with what it held."""
    nbytes = torch.Size(shape).numel() * dtype.itemsize
    _blocks[:-64] = []
    free = (block for block in _blocks if block.nbytes() == nbytes and torch._C._storage_Use_Count(block._cdata) == 1)
    if (block := next(free, None)) is None:
        _blocks.append(block := torch.zeros(nbytes, dtype=torch.uint8).untyped_storage())
    return torch.empty(0, dtype=dtype).set_(block, 0, shape)


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, device=f"npu:{Queue.card}", **layout)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        copying = func in (aten._to_copy.default, aten.copy_.default)
        if copying and any(getattr(arg, "dtype", None) == torch.complex32 for arg in args):
            raise RuntimeError("the device cast does not take complex32")
        to_host = kwargs.pop("device", None) == torch.device("cpu")
        if func is aten.copy_.default and Queue.dead():
            return args[0]
        Queue.dispatching = True
        try:
            result = func(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))
        finally:
            Queue.dispatching = False
        if func is aten.copy_.default:
            return args[0]
        if to_host:
            return result.zero_() if Queue.dead() else result
        return tree_map(lambda item: cls(item) if isinstance(item, torch.Tensor) else item, result)


def unwrap(value):
    return value.host if isinstance(value, NpuTensor) else value


def launched(name):
    """Note a vendor launch, and say whether the device will carry it out."""
    assert Queue.dispatching, f"{name} was given CPU tensors"
    with (STATE / "launches").open("a") as file:
        file.write(f"{name} {Queue.card}\n")
    return not Queue.dead()


def operator(library, schema):
    def register(function):
        library.impl(library.define(schema), function, "CPU")
        return function

    return register


_setup_privateuseone_for_python_backend("npu", Api())
_factories = torch.library.Library("aten", "IMPL")
for _name in ("empty.memory_format", "empty_strided"):
    _factories.impl(
        _name, lambda shape, *_, dtype=None, **__: NpuTensor(allocate(shape, dtype or torch.float32)), "PrivateUse1"
    )
