"""The limits on case files of any kind; docs/suites.md states them."""

import math
from pathlib import Path

from pipeline.core.dtypes import get_dtype
from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.tensors import Tensor, flatten
from pipeline.ops.inputs import Input
from pipeline.ops.operator import Operator

MAX_FILE_BYTES = 32 << 20
MAX_CASES = 100_000  # and items in any list
MAX_SWEEP = 50_000  # cases from one sweep
MAX_EXPLORED = 5000  # cases from one `explore`
MAX_NESTING = 32
MAX_WRITTEN_VALUES = 3_000_000
MAX_VALUES = 20_000_000  # in a suite, once aliases and sweeps are written out
MAX_ID_LENGTH = 1000
MAX_SEED = 2**63 - 1
MAX_RANK = 31  # HDF5 has 32 axes, and complex32 takes one
MAX_TENSOR_BYTES = 64 << 30


def read_case_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise GoldenError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise GoldenError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a case file")
    return content


def check_case_count(count: int, where: object) -> None:
    if count > MAX_CASES:
        raise GoldenError(f"{where}: {count:,} cases are more than the limit of {MAX_CASES:,}")


def check_tensors(operator: Operator) -> None:
    """The field of an error is the input's name."""
    tensors: dict[str, Input | Tensor] = flatten(operator.inputs())
    for name, tensor in tensors.items():
        if len(tensor.shape) > MAX_RANK:
            raise FieldError(name, f"{len(tensor.shape)} axes are more than the limit of {MAX_RANK}")
        if math.prod(tensor.shape) * get_dtype(tensor.dtype).itemsize > MAX_TENSOR_BYTES:
            raise FieldError(
                name,
                f"{tensor.dtype}{list(tensor.shape)} is larger than the limit of {MAX_TENSOR_BYTES >> 30} GiB a tensor",
            )
