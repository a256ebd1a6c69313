"""The front end for NumPy."""

from pipeline.numerics.trace.arrays import functions  # noqa: F401  (it fills the table that `Watched` looks in)
from pipeline.numerics.trace.arrays.creation import PATCHES
from pipeline.numerics.trace.arrays.watched import Watched, plain

__all__ = ["PATCHES", "Watched", "plain"]
