"""The padding of Ascend's blocked layouts, which kernels count on being zero."""

import math

import numpy as np

from pipeline.core.dtypes import Array
from pipeline.core.errors import GoldenError
from pipeline.sources.ttk.row import Declared, Shape

_FILTERS = (("FRACTAL_Z", "CHNW"), ("FRACTAL_Z_3D", "CDHNW"))


def padding(tensor: Declared, groups: int = 1) -> Array | None:
    """A mask that broadcasts to the tensor's shape, if it has padding. `groups` is a convolution's."""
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
    if (tensor.layout, "".join(sorted(tensor.original_layout))) in _FILTERS and len(shape) == 4:
        lengths = dict(zip(tensor.original_layout, original, strict=False))
        if (
            len(original) == len(tensor.original_layout)
            and (mask := _filter_padding(shape, lengths, groups)) is not None
        ):
            return mask
    raise GoldenError(f"padding from {tensor.original_layout}{list(original)} to {tensor.layout} is not supported")


def _filter_padding(shape: Shape, lengths: dict[str, int], groups: int) -> Array | None:
    """The axes are (bundle, D, C1, H, W), N1, N0, C0. A bundle has as many groups as fill whole blocks, diagonally."""
    c, n, (n0, c0) = lengths["C"], lengths["N"] // groups, shape[2:]
    if not (c and n):
        return None
    bundled = min(math.lcm(math.lcm(c, c0) // c, math.lcm(n, n0) // n), groups)
    outer = (-(-groups // bundled), lengths.get("D", 1), -(-bundled * c // c0), lengths["H"] * lengths["W"])
    if math.prod(outer) != shape[0]:
        return None
    bundle, _, c1, _, n1, row, column = np.ogrid[tuple(map(slice, (*outer, *shape[1:])))]
    group = (n1 * n0 + row) // n
    used = (group == (c1 * c0 + column) // c) & (group < bundled) & (bundle * bundled + group < groups)
    return np.broadcast_to(~used, (*outer, *shape[1:])).reshape(shape)
