"""What the passes of a run do not cover."""

from collections.abc import Iterable, Iterator, Sequence

from pipeline.core.results import CaseResult, OutputResult, Status


def caveats(results: Sequence[CaseResult]) -> list[str]:
    """A note for each kind, with its first case."""
    found: dict[str, dict[str, str]] = {}
    for case in results:
        for name, output in case.outputs.items() if case.status is Status.PASS else ():
            for kind, detail in _caveats(name, output):
                found.setdefault(kind, {}).setdefault(case.id, detail)
    notes = []
    for kind, cases in found.items():
        first, detail = next(iter(cases.items()))
        where = f"{len(cases):,} passing cases, such as {first}" if len(cases) > 1 else f"the passing case {first}"
        notes.append(f"{kind} in {where}: {detail}.")
    return notes


def _caveats(name: str, output: OutputResult) -> Iterator[tuple[str, str]]:
    def share(count: int) -> str:
        return f"{100 * count / output.elements:.3g}% of {name}"

    if not output.judged:
        yield "An output is unjudged", f"{name}, since {output.reason}"
    elif output.unjudged:
        yield "Elements are unjudged", f"{share(output.unjudged)} may hold anything"
    if output.expected_nan:
        yield "The golden holds NaN", share(output.expected_nan)
    if output.fallback:
        yield "The reference could not be traced, so the limit is an estimate", output.fallback


def without_npu(backends: Iterable[str]) -> list[str]:
    return [
        f"No NPU produced the {backend} results: they say nothing about an Ascend kernel."
        for backend in backends
        if backend != "ascend"
    ]
