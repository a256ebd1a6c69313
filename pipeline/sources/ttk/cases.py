"""A case file as a suite."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.core.errors import FieldError, GoldenError
from pipeline.core.nesting import flat
from pipeline.sources import limits
from pipeline.sources.case import Case
from pipeline.sources.problems import MOST_SHOWN, summary
from pipeline.sources.ttk.columns import check_columns, flag, parse_row
from pipeline.sources.ttk.kernel_rows import kernel_operator
from pipeline.sources.ttk.operator import RowOperator, Unusable
from pipeline.sources.ttk.plugins import Plugin, Plugins
from pipeline.sources.ttk.row import Row
from pipeline.sources.ttk.table import read_tables


def load_cases(
    path: Path, plugins: Sequence[Path] | Plugins, seed: int | None = None, *, taken: Collection[str] = ()
) -> list[Case]:
    """The enabled rows. A malformed one refuses the file; one that merely cannot be generated is a case with an error.

    A name that is `taken`, or that an earlier row has, gets a number: `name.2`.
    """
    known = plugins if isinstance(plugins, Plugins) else Plugins(plugins)
    find = cache(lambda op, e2e: known.find(op, e2e=e2e, near=path.resolve()))
    cases: list[Case] = []
    problems: list[str] = []
    for origin, case_id, name, cells in _identified(path, taken):
        try:
            if flag(cells, "is_enabled", default=True):
                row = parse_row(name, cells, path.parent)
                cases.append(_case(row, find, id=case_id, origin=origin, seed=seed or 0, **_labels(cells)))
        except FieldError as error:
            problems.append(f"{origin}: case {name[:200]!r}: {error}")
            if len(problems) > MOST_SHOWN:
                break
    if problems:
        raise GoldenError(summary(problems))
    return cases


def _identified(path: Path, taken: Collection[str]) -> Iterator[tuple[str, str, str, dict[str, str]]]:
    """Disabled rows count too, so that switching one off changes no other's id, and hence none of its data."""
    rows = []
    for table in read_tables(path):
        try:
            check_columns(table.columns)
        except FieldError as error:
            raise GoldenError(f"{table.origin}: {error}") from None
        rows += table.rows
    limits.check_case_count(len(rows), path)
    names = [cells.get("testcase_name", f"auto_testcase_name_{i}") for i, (_, cells) in enumerate(rows, 1)]
    stated, uses = set(names), Counter[str]()
    for name, (origin, cells) in zip(names, rows, strict=True):
        uses[name] += 1
        case_id = name if uses[name] == 1 else f"{name}.{uses[name]}"
        while case_id in taken or (case_id != name and case_id in stated):
            uses[name] += 1
            case_id = f"{name}.{uses[name]}"
        yield origin, case_id, name, cells


def _labels(cells: dict[str, str]) -> dict[str, Any]:
    network, priority = cells.get("network_name", "None"), cells.get("priority", "").removesuffix(".0")
    tags = [network] * (network not in ("None", "UNKNOWN", "UNIDENTIFIED")) + [f"priority={priority}"] * bool(priority)
    trivial = flag(cells, "allow_trivial", default=False)
    return {"description": cells.get("remark", ""), "tags": tuple(tags), "allow_trivial": trivial, "cells": cells}


def _case(row: Row, find: Any, *, cells: dict[str, str], **fields: Any) -> Case:
    if len(row.name) > limits.MAX_ID_LENGTH:
        raise FieldError("testcase_name", f"longer than the limit of {limits.MAX_ID_LENGTH} characters")
    fields |= {"op": row.op, "owner": "api" if row.e2e else "none", "products": row.products}
    try:
        if row.obstacle:
            raise GoldenError(row.obstacle)
        plugin = find(row.op, row.e2e)
        operator = _operator(row, plugin)
    except GoldenError as error:
        return Case(operator=Unusable(attributes=row.attributes), error=str(error), **fields)
    limits.check_tensors(operator)
    golden_files = [each.file for each in flat(row.outputs) if each and each.file]
    return Case(
        operator=operator,
        call=operator.call(),
        compare_hook=plugin.compares,
        cells=cells | {"testcase_name": row.name} if plugin.compares else {},
        # torch's own operators may crash or hang on a row's arguments too, so they also go to a worker.
        plugin_files=(*plugin.files, *golden_files) or (Path(__file__),) * row.e2e,
        **fields,
    )


def _operator(row: Row, plugin: Plugin) -> RowOperator:
    if not row.e2e:
        return kernel_operator(row, plugin)
    try:
        from pipeline.sources.ttk.e2e_rows import e2e_operator
    except ImportError as error:
        raise GoldenError(f"e2e rows need torch ({error}): install npu-golden with its `torch` extra") from None
    return e2e_operator(row, plugin)
