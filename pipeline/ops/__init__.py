"""The interface of every operator; docs/plugins.md describes these names. `library/` holds the built-in ones."""

from pipeline.core.dtypes import DType
from pipeline.core.errors import FieldError
from pipeline.core.tensors import Tensor
from pipeline.core.tolerance import Tolerance
from pipeline.numerics.choices import undefined
from pipeline.numerics.outputs import fixed, make_bound, make_output
from pipeline.numerics.top_keys import TopKeys
from pipeline.ops.checking import at_least, default, one_of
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
    "Tolerance",
    "TopKeys",
    "Uniform",
    "at_least",
    "default",
    "fixed",
    "make_bound",
    "make_output",
    "one_of",
    "undefined",
]
