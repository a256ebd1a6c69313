"""What `golden show` finds in a file, and its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.core.judges import Elementwise, Exact, Output, Unjudged
from pipeline.core.notation import byte_size, counted, number
from pipeline.core.records import GoldenCase, Header, Outcome
from pipeline.core.results import Number
from pipeline.core.tensors import Tensor
from pipeline.report import phrases
from pipeline.report.columns import clip, table, tail, wrap

_LABEL = 12


@dataclass(frozen=True, kw_only=True)
class Glimpse:
    """Of a tensor's storage. The range is of its finite values; of their moduli, if they are complex."""

    first: tuple[Number, ...]
    low: float | None
    high: float | None
    nonfinite: int


@dataclass(frozen=True, kw_only=True)
class Listing:
    """The records' tensors give dtype, shape and digest; `pipeline.load` gives their values."""

    path: Path
    kind: str
    header: Header
    cases: Sequence[GoldenCase | Outcome]
    glimpses: dict[str, Glimpse] | None = None  # by path in the case's group, if one case was asked for


def render(listing: Listing) -> str:
    if listing.glimpses is not None:
        [case] = listing.cases
        facts = _golden(case) if isinstance(case, GoldenCase) else _outcome(case)
        body = [*_facts({"case": case.id, "operator": case.op} | facts), "", *_tensors(case, listing.glimpses)]
    else:
        rows = [["Case", "Operator", "Holds", "Size"], *map(_row, listing.cases)]
        total = f"{counted(len(listing.cases), 'case')}, {byte_size(sum(map(_bytes, listing.cases)))}"
        body = [*(line for lines in table(rows, align="<") for line in lines), "", total]
    return "\n".join([*_facts(_file(listing)), "", *body]).rstrip()


def _facts(facts: dict[str, str]) -> Iterator[str]:
    for label, text in facts.items():
        if label.endswith("log"):
            yield from [label] * bool(text)
            yield from (part for line in tail(text, 200) for part in wrap(line, "  | "))
        elif text:
            yield from wrap(text, label.ljust(_LABEL), " " * _LABEL, most=None)


def _file(listing: Listing) -> dict[str, str]:
    made, shard = listing.header.provenance, listing.header.plan.shard
    return {
        listing.kind: str(listing.path),
        "created": f"{made.created} on {made.host}",
        "from": ", ".join(made.sources),
        "shard": "{}/{}".format(*shard) if shard else "",
        "backend": made.backend + " (no NPU produced these results)" * (made.backend not in ("", "ascend")),
        "chip": made.chip * (made.chip != made.backend),
        "device": made.device * (made.device != made.backend),
        "labels": phrases.pairs(made.labels),
        "kernels": made.kernels,
        "plugins": ", ".join(made.plugins),
        "versions": phrases.pairs(made.versions),
    }


def _bytes(case: GoldenCase | Outcome) -> int:
    return sum(tensor.nbytes for tensor in case.tensors().values())


def _row(case: GoldenCase | Outcome) -> list[str]:
    if isinstance(case, Outcome):
        holds = counted(len(case.results), "result") if case.status == "ran" else case.status
    else:
        bare = any(not (each.expected or isinstance(each.judge, Unjudged)) for each in case.outputs.values())
        holds = "error" if case.error else "inputs" if bare else "golden"
    return [case.id, clip(case.op, 24), holds + ", stale" * bool(case.stale), byte_size(_bytes(case))]


def _golden(case: GoldenCase) -> dict[str, str]:
    return {
        "about": case.description,
        "error": case.error or "",
        "stale": case.stale,
        "stress": case.stress,
        "params": phrases.pairs(case.params),
        "call": phrases.pairs(case.call),
        "absent": ", ".join(name for name, slot in case.inputs.items() if slot is None),
        "tags": ", ".join(case.tags),
        "products": ", ".join(case.products),
        "seed": str(case.seed),
        "outputs": "; ".join(f"{name}: {_judged(output)}" for name, output in case.outputs.items()),
        "policies": f"overflow {case.overflow}, subnormals {case.subnormals}, accumulator {case.accumulator}",
        "precision": case.precision or "",
    }


def _judged(output: Output) -> str:
    declared = phrases.tensor_type(output.dtype, output.shape) + f" over {output.overwrites}" * bool(output.overwrites)
    if isinstance(output.judge, Unjudged):
        return f"{declared}, not judged: {output.judge.why}"
    if output.expected is None:
        return declared
    judge = {Elementwise: "element-wise", Exact: "exact"}.get(type(output.judge), "top-k")
    options = f" ({phrases.pairs(output.tolerance.options)})" * bool(output.tolerance.options)
    return f"{declared}, {judge}, standard {output.tolerance.standard}{options}"


def _outcome(case: Outcome) -> dict[str, str]:
    return {
        "status": ": ".join(filter(None, (case.status, case.reason))),
        "stale": case.stale,
        "kernel": case.kernel,
        "ran on": case.device,
        "launches": str(case.launches or ""),
        "times (ms)": ", ".join(map(number, case.times_ms)),
        "violations": "; ".join(case.violations),
        "log": case.log,
        "device log": case.device_log,
    }


def _tensors(case: GoldenCase | Outcome, glimpses: dict[str, Glimpse]) -> Iterator[str]:
    for name, tensor in case.tensors().items():
        yield from wrap(f"{name}: {_layout(tensor)}", "", "    ")
        glimpse = glimpses[name]
        if glimpse.first:
            first = ", ".join(number(value, 5) for value in glimpse.first)
            yield from wrap(first + ", ..." * (tensor.size > len(glimpse.first)), "    ")
            yield from wrap(_spread(glimpse, tensor), "    ")


def _spread(glimpse: Glimpse, tensor: Tensor) -> str:
    if glimpse.low is None:
        return "all NaN or infinite"
    moduli = "modulus " * (tensor.dtype.kind == "complex")
    nonfinite = f", and {glimpse.nonfinite:,} NaN or infinite" * bool(glimpse.nonfinite)
    return f"{moduli}from {number(glimpse.low)} to {number(glimpse.high)}{nonfinite}"


def _layout(tensor: Tensor) -> str:
    text = f"{phrases.tensor_type(tensor.dtype, tensor.shape)}, {byte_size(tensor.nbytes)}"
    if view := tensor.view:
        text += f", seen as {list(view.shape)} with strides {list(view.strides)} from {view.offset}"
    return text
