"""Where a test puts its tensors."""

import os
from importlib import import_module
from importlib.util import find_spec

VARIABLE = "GOLDEN_DEVICE"


def device() -> str:
    """`cpu` under --golden-gen; else --golden-device or $GOLDEN_DEVICE; else `npu` where torch_npu is installed."""
    name = os.environ.get(VARIABLE) or ("npu" if find_spec("torch_npu") else "cpu")
    if name.startswith("npu"):
        import_module("torch_npu")  # teaches torch the name
    return name
