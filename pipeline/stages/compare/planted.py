"""Made-up outputs, computed from a golden piece by piece so that none has to fit in memory."""

from collections.abc import Callable

import numpy as np

from pipeline.core.dtypes import Array, cast
from pipeline.core.judges import Output
from pipeline.core.tensors import Data, Tensor

# The values of flat elements `start..stop`.
Values = Callable[[int, int], Array]


class _Computed(Data):
    digest = ""

    def __init__(self, read: Callable[[int, int], Array], nbytes: int) -> None:
        self._read, self._nbytes = read, nbytes

    def read(self, start: int, stop: int) -> Array:
        return self._read(start, stop)

    def verify(self) -> None:
        """Nothing is stored."""

    def whole(self) -> Array:
        return self.read(0, self._nbytes)


def zeros(output: Output) -> Tensor:
    return _tensor(output, lambda start, stop: np.zeros(stop - start, np.uint8))


def planted(output: Output, values: Values, *, saturate: bool = False) -> Tensor:
    """What a kernel would store that had computed `values`."""
    itemsize = output.dtype.itemsize

    def read(start: int, stop: int) -> Array:
        bits = cast(values(start // itemsize, stop // itemsize), output.dtype, saturate=saturate)
        return np.ascontiguousarray(bits).reshape(-1).view(np.uint8)

    return _tensor(output, read)


def _tensor(output: Output, read: Callable[[int, int], Array]) -> Tensor:
    assert output.expected
    return Tensor(output.dtype, output.shape, _Computed(read, output.expected.size * output.dtype.itemsize))
