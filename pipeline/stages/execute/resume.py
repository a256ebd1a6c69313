"""Which results of an interrupted run may be kept."""

from collections.abc import Mapping, Sequence

from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Outcome, Provenance
from pipeline.store import Contents


def finished(runs: Sequence[Contents[Outcome]], cases: Sequence[GoldenCase], now: Provenance) -> list[Outcome]:
    """The outcomes that `runs` hold for `cases`, failures included: resuming is not retrying."""
    outcomes: dict[str, Outcome] = {}
    for run in runs:
        if run.cases and (change := _change(run.header.provenance, now)):
            raise _refusal(change)
        outcomes |= {name: outcome for name, outcome in run.cases.items() if outcome.cause != "not_run"}
    kept = []
    for case in cases:
        if outcome := outcomes.get(case.id):
            if outcome.inputs_digest != case.inputs_digest():
                raise _refusal(f"case {case.id!r} had other inputs or params")
            if outcome.status != "skipped":  # costs nothing to decide again, and `products` may have changed
                kept.append(outcome)
    return kept


def _change(before: Provenance, now: Provenance) -> str | None:
    return (
        _first_difference("", _settings(before), _settings(now))
        or _first_difference("label ", before.labels, now.labels)
        or _first_difference("the version or setting of ", before.versions, now.versions)
        or ("the kernels, plugins or launch options differed" if before.code_digest != now.code_digest else None)
    )


def _settings(run: Provenance) -> dict[str, object]:
    return {"the backend": run.backend, "the chip": run.chip, "--ignore-limits": run.ignore_limits}


def _first_difference(what: str, before: Mapping[str, object], now: Mapping[str, object]) -> str | None:
    for name in before.keys() | now.keys():
        if before.get(name) != now.get(name):
            return f"{what}{name} was {before.get(name, 'not set')}, and is now {now.get(name, 'not set')}"
    return None


def _refusal(change: str) -> GoldenError:
    return GoldenError(f"cannot resume, since results would be mixed: {change}. Leave out --resume to start afresh")
