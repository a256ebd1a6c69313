"""Made-up outputs, computed from a golden piece by piece so that none has to fit in memory."""

from collections.abc import Callable

import numpy as np

from pipeline.core.dtypes import Array, cast
from pipeline.core.judges import Output
from pipeline.core.tensors import Data, Tensor
from pipeline.stages.compare.answers.overlay import unjudged_flags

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


def undefined(output: Output) -> Values | None:
    """Flags for the elements that may hold anything, if there are any."""
    if not output.answers or not output.answers.unjudged:
        return None
    bitmap = output.answers.unjudged.values()
    return lambda start, stop: unjudged_flags(bitmap, start, stop)


def zeros(output: Output) -> Tensor:
    return _tensor(output, lambda start, stop: np.zeros(stop - start, np.uint8))


def filled(output: Output, value: complex) -> Tensor:
    return planted(output, lambda start, stop: np.full(stop - start, value), saturate=True)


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
