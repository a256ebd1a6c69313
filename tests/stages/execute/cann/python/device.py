"""For the vendor's libraries that have no wheel to test with: reach into the stand-in's device."""

import ctypes

import torch

_runtime = ctypes.CDLL("libascendcl.so")
_runtime.launched.restype = ctypes.c_bool
IS_950 = torch.npu.get_device_name(0).startswith("Ascend950")


def launched(name):
    """Note a launch, and say whether the card will carry it out."""
    torch.npu.synchronize()
    return _runtime.launched(name.encode())


def fail(why):
    """The next synchronisation will say so."""
    _runtime.break_device(why.encode())


def on_host(tensor):
    """Its memory, as a library sees it that drops storage offsets and insists on a storage's size."""
    storage = tensor.untyped_storage()
    assert tensor.device.type == "npu" and tensor.is_contiguous() and storage.nbytes() == tensor.nbytes
    memory = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    return torch.frombuffer(memory, dtype=tensor.dtype).view(tensor.shape)
