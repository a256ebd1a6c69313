"""Operators: one folder each, with a NumPy half and a torch half that only `exec` imports.

The names here are what a plugin needs; see docs/plugins.md.
"""

from pipeline.dtypes import DType
from pipeline.errors import FieldError
from pipeline.ops.inputs import Constant, Input, Normal, Uniform
from pipeline.ops.operator import Operator
from pipeline.ops.outputs import make_bound, make_output
from pipeline.tensors import Tensor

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
