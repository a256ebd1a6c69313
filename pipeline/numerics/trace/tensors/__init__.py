"""The front end for torch. It sees aten's operations, those of a backward pass too."""

from pipeline.numerics.trace.tensors.memory import array_of, tensor_of
from pipeline.numerics.trace.tensors.mode import following

__all__ = ["array_of", "following", "tensor_of"]
