"""Operators: one folder each, with a NumPy half and a torch half that only `exec` imports.

The names here are what a plugin needs; see docs/plugins.md.
"""

from pipeline.core.dtypes import DType
from pipeline.core.errors import FieldError
from pipeline.core.tensors import Tensor
from pipeline.numerics.outputs import make_bound, make_output
from pipeline.ops.inputs import Constant, Input, Normal, Uniform
from pipeline.ops.operator import Operator

__all__ = [
    "Constant",
    "DType",
    "FieldError",
    "Input",
    "Normal",
    "Operator",
    "Tensor",
    "Uniform",
    "make_bound",
    "make_output",
]
