"""Turn a standard's name into its rule, with Huawei's numbers for the output's dtype."""

from typing import TypeVar

from pipeline.core.dtypes import DType
from pipeline.core.judges import Elementwise, Output, Scoring
from pipeline.core.records import GoldenCase
from pipeline.core.tolerance import CANN_BENCH, THREE_WAY, Tolerance
from pipeline.stages.compare import standards
from pipeline.stages.compare.auto import auto
from pipeline.stages.compare.cann_bench import CannBench
from pipeline.stages.compare.standards import Standard
from pipeline.stages.compare.stated import Stated

Row = TypeVar("Row")

# rtol, atol, and the floor of the cap on the largest error
_MIXED = {
    "mixed-a": {
        "float16": (2**-9, 2**-9, 0.1),
        "bfloat16": (2**-6, 2**-6, 1.0),
        "float32": (2**-10, 2**-16, 0.01),
        "hf32": (2**-9, 2**-10, 0.1),
        "float8_e4m3fn": (2**-2, 2**-4, 1.0),
        "float8_e5m2": (2**-1, 2**-3, 0.1),
    },
    "mixed-b": {
        "float16": (2**-10, 2**-10, 0.1),
        "bfloat16": (2**-7, 2**-7, 0.1),
        "float32": (2**-13, 2**-13, 0.01),
        "hf32": (2**-10, 2**-10, 0.1),
        "float8_e4m3fn": (2**-3, 2**-3, 1.0),
        "float8_e5m2": (2**-2, 2**-2, 1.0),
    },
}
# the threshold of MERE, what counts as a small value, and the error that a small value may have
_RELATIVE = {
    "float16": (2**-10, 2**-11, 2**-16),
    "bfloat16": (2**-7, 2**-8, 2**-16),
    "float32": (2**-13, 2**-14, 2**-30),
    "hf32": (2**-11, 2**-12, 2**-28),
    "float8_e4m3fn": (2**-3, 2**-4, 2**-6),
    "float8_e5m2": (2**-2, 2**-3, 2**-5),
}
# under `cann-bench`, the size below which a value may be the result of cancellation
_CANCELLING = {"float16": 2**-5, "bfloat16": 2**-3, "float32": 2**-8, "float8_e4m3fn": 2**-1, "float8_e5m2": 1.0}


def standard_for(named: Tolerance | None, output: Output, case: GoldenCase) -> Standard:
    """One that is `named` for all cases keeps its published rule exactly."""
    standard = _published(named or output.tolerance, output, case.accumulator)
    widened = bool(case.stress) and isinstance(standard, standards.IsClose | standards.MereMare)
    if named or not (standard.excuses or widened):
        return standard
    if not output.dtype.inexact:
        return Stated(standard, standards.Within("quant", atol=1.0), widened=widened)  # a step is near under any limit
    return Stated(standard, _published(Tolerance(), output, case.accumulator), widened=widened)


def _published(tolerance: Tolerance, output: Output, accumulator: str) -> Standard:
    """Integers are exact under all but `quant` and `cann-bench`, and `quant` leaves floats to `auto`."""
    if tolerance.standard == CANN_BENCH:
        return _cann_bench(tolerance, output)
    if output.dtype.inexact:
        return _for_floats(tolerance, output, accumulator)
    if tolerance.standard == "quant" and output.dtype.kind == "int":
        return standards.Within("quant", **{"atol": 1.0, "share": 0.0} | tolerance.options)
    return standards.Within("exact")


def _for_floats(tolerance: Tolerance, output: Output, accumulator: str) -> Standard:
    name, stated, dtype = tolerance.standard, tolerance.options, output.dtype
    match name:
        case "vendor":
            standard = _published(output.vendor or Tolerance("mixed-a"), output, accumulator)
            # Where the vendor's tests use allclose, they round the golden to the output's dtype first.
            standard.rounds_golden = type(standard) is standards.IsClose
            standard.name = "vendor"
            return standard
        case "isclose":
            # TTK's defaults, for a bare `--standard isclose`
            loose = 1e-3 if dtype.real.bits <= 16 else 1e-4
            defaults = {} if "rtol" in stated else {"rtol": loose, "atol": 1e-8, "share": loose}
            standard = standards.IsClose(name, **defaults | stated)
            standard.rounds_golden = bool(defaults)
            return standard
        case "mixed-a" | "mixed-b":
            rtol, atol, floor = _row(_MIXED[name], dtype, accumulator)
            return standards.Mixed(name, dtype, **{"rtol": rtol, "atol": atol, "share": 0.01, "floor": floor} | stated)
        case "mere-mare":
            return standards.MereMare(name, **{"threshold": _row(_RELATIVE, dtype, accumulator)[0]} | stated)
        case "l0" | "l1" | "l2":
            names = ("mare_ratio", "mere_ratio", "rmse_ratio", "small_value", "small_error")
            numbers = (*THREE_WAY[name], *_row(_RELATIVE, dtype, accumulator)[1:])
            return standards.ThreeWay(name, **dict(zip(names, numbers, strict=True)) | stated)
        case "cosine":
            return standards.Cosine(name, **{"rtol": 0.01} | stated)
        case "requant":
            return standards.Requant(name, **{"share": 1e-3 if dtype.bits == 8 else 0.0} | stated)
    if name == "bitwise" or not isinstance(output.judge, Elementwise):
        return standards.Bitwise("bitwise")
    assert output.expected
    return auto(dtype, output.expected.dtype, output.judge.bound)


def _cann_bench(tolerance: Tolerance, output: Output) -> Standard:
    scoring, dtype = output.scoring or Scoring(), output.dtype
    usual, small_value, small_error = _row(_RELATIVE, dtype)
    threshold = tolerance.options.get("threshold", scoring.threshold)
    if dtype.kind == "int":
        return standards.Within(CANN_BENCH, atol=threshold or 0.0)
    if threshold == 0 and dtype.inexact:
        return standards.Bitwise(CANN_BENCH)
    numbers = {"small_value": small_value, "small_error": small_error, "cancelling": _row(_CANCELLING, dtype)}
    return CannBench(scoring.native, threshold=threshold or usual, **numbers)


def _row(table: dict[str, Row], dtype: DType, accumulator: str = "float32") -> Row:
    """As in TTK, a dtype without a row takes float32's."""
    name = "hf32" if dtype.real.name == "float32" and accumulator == "hf32" else dtype.real.name
    return table.get(name, table["float32"])
