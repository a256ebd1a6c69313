"""The padding of Ascend's blocked layouts, which kernels count on being zero."""

import math

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.errors import GoldenError
from pipeline.sources.ttk.row import Declared


def padding(tensor: Declared) -> Array | None:
    """A mask that broadcasts to the tensor's shape, if it has padding."""
    shape, original = tensor.shape, tensor.original_shape
    if original is None or tensor.layout == tensor.original_layout or math.prod(shape) <= math.prod(original):
        return None
    if tensor.layout.startswith("FRACTAL_NZ") and len(shape) >= 4 and len(original) >= 2:
        across, down, row, column = np.ogrid[tuple(map(slice, shape[-4:]))]
        return np.asarray((down * shape[-2] + row >= original[-2]) | (across * shape[-1] + column >= original[-1]))
    blocked = (tensor.layout, len(shape)) in (("NC1HWC0", 5), ("NDC1HWC0", 6))
    if blocked and "C" in tensor.original_layout and len(original) == len(tensor.original_layout):
        channels = np.arange(shape[-4] * shape[-1]).reshape(shape[-4], 1, 1, shape[-1])
        return np.asarray(channels >= original[tensor.original_layout.index("C")])
    raise GoldenError(f"padding from {tensor.original_layout}{list(original)} to {tensor.layout} is not supported")
