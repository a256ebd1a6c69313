"""Write cases as a suite that gives the same tensors again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

import yaml

from pipeline.core.tolerance import Tolerance
from pipeline.ops.checking import construct
from pipeline.ops.inputs import Fill, FromFile
from pipeline.runtime.user_code import entered
from pipeline.sources.case import Case
from pipeline.sources.yaml.fields import SETTINGS

Entry = dict[str, Any]  # an item of a suite's `cases`

_DEFAULTS = {field.name: field.default for field in fields(Case)}


def entry_of(case: Case) -> Entry:
    """A case that was made from another is written as that one, with the key that makes it."""
    base = case.base or case
    entry: Entry = {"id": base.id, "op": base.op, "params": _stated_params(base)}
    for key in (*SETTINGS, "products", "allow_trivial", "deterministic"):
        if (value := getattr(base, key)) != _DEFAULTS[key]:
            entry[key] = value
    tolerances = {name: _tolerance(each) for name, each in base.output_tolerances.items()}
    further = {
        "inputs": {name: _fill(fill) for name, fill in base.fills.items()},
        "tolerance": _tolerance(base.tolerance) if base.tolerance else tolerances,
        "expect_error": base.expect_error is not None and (base.expect_error or True),
        "api": base.call.get("api"),
        "stress": case.stress and [case.stress],
        "batch_invariant": case.same_bits_as and _differing(base, case),
    }
    return entry | {key: value for key, value in further.items() if value}


def suite_text(entries: Sequence[Entry], comments: Sequence[str] = ()) -> str:
    body = yaml.safe_dump({"cases": _plain(entries)}, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return "".join(f"# {comment}\n" for comment in comments) + body


def _stated_params(case: Case) -> dict[str, Any]:
    """Without those that follow from others, which would otherwise stand in the way of changing these."""
    kind, params = type(case.operator), dict(case.operator.params())
    for field in fields(kind):
        if not field.init or field.default is None:
            rest = {name: value for name, value in params.items() if name != field.name}
            with suppress(Exception), entered(kind):
                if not field.init or construct(kind, rest).params() == case.operator.params():
                    params = rest
    return params


def _differing(batch: Case, row: Case) -> str:
    alone = row.operator.params()
    return next(name for name, value in batch.operator.params().items() if alone[name] == 1 != value)


def _fill(fill: Fill) -> dict[str, Any]:
    if isinstance(fill, FromFile):
        return {"file": str(fill.path)} | ({} if fill.key is None else {"key": fill.key})
    return {"dist": type(fill).__name__.lower()} | {key: value for key, value in asdict(fill).items() if value != ()}


def _tolerance(tolerance: Tolerance) -> dict[str, Any]:
    return {"standard": tolerance.standard, **tolerance.options}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return [value.real, value.imag] if isinstance(value, complex) else value
