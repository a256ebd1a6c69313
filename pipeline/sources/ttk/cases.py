"""A case file as a suite."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.nesting import flat
from pipeline.sources import limits
from pipeline.sources.case import Case
from pipeline.sources.ttk.columns import flag, parse_row
from pipeline.sources.ttk.kernel_rows import kernel_operator
from pipeline.sources.ttk.operator import RowOperator, Unusable
from pipeline.sources.ttk.plugins import Plugin, Plugins
from pipeline.sources.ttk.row import Kind, Row
from pipeline.sources.ttk.table import Entry, read_tables


def load_cases(
    path: Path, plugins: Sequence[Path] | Plugins, seed: int | None = None, *, taken: Collection[str] = ()
) -> list[Case]:
    """The enabled rows. One that is malformed, or cannot be generated, is a case with an error.

    A name that is `taken`, or that an earlier row has, gets a number: `name.2`.
    """
    known = plugins if isinstance(plugins, Plugins) else Plugins(plugins)
    find = cache(lambda op, kind: known.find(op, kind=kind, near=path.resolve()))
    tables = read_tables(path)
    entries = [entry for table in tables for entry in table.rows]
    limits.check_case_count(len(entries), path)
    warnings = tuple(warning for table in tables for warning in table.warnings)
    cases = (
        _case(entry, name, path.parent, find, id=case_id, seed=seed or 0, warnings=warnings)
        for entry, case_id, name in _identified(entries, taken)
    )
    return list(filter(None, cases))


def _identified(entries: Sequence[Entry], taken: Collection[str]) -> Iterator[tuple[Entry, str, str]]:
    """Disabled rows count too, so that switching one off changes no other's id, and hence none of its data."""
    names = [entry.cells.get("testcase_name", f"auto_testcase_name_{i}") for i, entry in enumerate(entries, 1)]
    stated, uses = set(names), Counter[str]()
    for name, entry in zip(names, entries, strict=True):
        if len(name) > limits.MAX_ID_LENGTH:
            raise GoldenError(f"{entry.origin}: testcase_name: over the limit of {limits.MAX_ID_LENGTH} characters")
        uses[name] += 1
        case_id = name if uses[name] == 1 else f"{name}.{uses[name]}"
        while case_id in taken or (case_id != name and case_id in stated):
            uses[name] += 1
            case_id = f"{name}.{uses[name]}"
        yield entry, case_id, name


def _labels(cells: dict[str, str]) -> dict[str, Any]:
    network, priority = cells.get("network_name", "None"), cells.get("priority", "").removesuffix(".0")
    tags = [network] * (network not in ("None", "UNKNOWN", "UNIDENTIFIED")) + [f"priority={priority}"] * bool(priority)
    return {"description": cells.get("remark", ""), "tags": tuple(tags)}


def _case(entry: Entry, name: str, folder: Path, find: Callable[[str, Kind], Plugin], **fields: Any) -> Case | None:
    origin, cells, problem = entry
    op, row = cells.get("op_name") or cells.get("api_name") or "unknown", None
    fields |= {"op": op, "origin": origin, "owner": "none" if "op_name" in cells else "api", **_labels(cells)}
    try:
        if problem:
            raise GoldenError(problem)
        if not flag(cells, "is_enabled", default=True):
            return None
        row = parse_row(name, cells, folder)
        fields["products"] = row.products
        fields["allow_trivial"] = flag(cells, "allow_trivial", default=False)
        plugin = find(row.op, row.kind)
        operator = _operator(row, plugin, fields["seed"])
        limits.check_tensors(operator)
    except GoldenError as error:
        cause = f"{origin}: {error}" if problem or isinstance(error, FieldError) else str(error)
        return Case(operator=Unusable(attributes=row.attributes if row else {}), error=cause, **fields)
    sheet = origin.rpartition(":")[0]  # without the line, so that many rows give one warning
    fields["warnings"] += tuple(f"{sheet}: {warning}" for warning in (*row.warnings, *operator.warnings()))
    golden_files = [each.file for each in flat(row.outputs) if each and each.file]
    return Case(
        operator=operator,
        call=operator.call(),
        accumulator=operator.accumulator(),
        compare_hook=plugin.compares,
        cells=cells | {"testcase_name": row.name} if plugin.compares else {},
        # torch's own operators may crash or hang on a row's arguments too, so they also go to a worker.
        plugin_files=(*plugin.files, *golden_files) or (Path(__file__),) * (row.kind != "kernel"),
        **fields,
    )


def _operator(row: Row, plugin: Plugin, seed: int) -> RowOperator:
    if row.kind == "kernel":
        return kernel_operator(row, plugin)
    if row.golden_api.lower() == "disable":
        raise GoldenError("golden_api is `disable`, so there is nothing to judge the outputs by")
    try:
        from pipeline.sources.ttk.aclnn_rows import aclnn_operator
        from pipeline.sources.ttk.e2e_rows import e2e_operator
    except ImportError as error:
        raise GoldenError(f"{row.kind} rows need torch ({error}): install npu-golden with its `torch` extra") from None
    return aclnn_operator(row, plugin, seed) if row.kind == "aclnn" else e2e_operator(row, plugin)
