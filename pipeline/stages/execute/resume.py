"""Which earlier results are proven to come from today's code."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from pipeline.core.errors import GoldenError
from pipeline.core.records import GoldenCase, Outcome, Provenance
from pipeline.stages.execute.digests import digest_of
from pipeline.store import Contents

_CODE = re.compile(r"\.(py|so[.\d]*)$|-packages/\w+$")


def finished(runs: Sequence[Contents[Outcome]], cases: Sequence[GoldenCase], now: Provenance) -> list[Outcome]:
    """The outcomes that `runs` hold for `cases`, failures included: resuming is not retrying.

    Other code is a reason to refuse. A case whose kernel read data or a variable that has changed just runs again.
    """
    outcomes: dict[str, Outcome] = {}
    today = cache(digest_of)
    for run in runs:
        before = run.header.provenance
        if run.cases and (why := _first_difference("", _options(before), _options(now)) or _change(before, now)):
            raise _refusal(why)
        for name, outcome in run.cases.items():
            changed = _changed(outcome, today)
            if code := next(filter(_CODE.search, changed), None):
                raise _refusal(f"{code} was not as it is now")
            if not (changed or outcome.stale or outcome.cause == "not_run"):
                outcomes[name] = outcome
    kept = []
    for case in cases:
        if earlier := outcomes.get(case.id):
            if earlier.inputs_digest != case.inputs_digest():
                raise _refusal(f"case {case.id!r} had other inputs or params")
            if earlier.status != "skipped":  # costs nothing to decide again, and `products` may have changed
                kept.append(earlier)
    return kept


def changes(now: Provenance) -> Callable[[Provenance, Outcome], str | None]:
    """Gives a function that says why an outcome of an earlier run may not be that of today's kernel."""
    today = cache(digest_of)

    def change(before: Provenance, outcome: Outcome) -> str | None:
        late = (f"{name} was not as it is now" for name in _changed(outcome, today))
        return _change(before, now) or next(late, None)

    return change


def _changed(outcome: Outcome, today: Callable[[str], str]) -> list[str]:
    """Of what its kernel had loaded."""
    return [name for name, digest in outcome.loaded.items() if today(name) != digest]


def _change(before: Provenance, now: Provenance) -> str | None:
    return (
        _first_difference("", _settings(before), _settings(now))
        or _first_difference("label ", before.labels, now.labels)
        or _first_difference("the version or setting of ", _versions(before), _versions(now))
        or ("the kernels or plugins differed" if before.code_digest != now.code_digest else None)
    )


def _settings(run: Provenance) -> dict[str, object]:
    return {"the backend": run.backend, "the chip": run.chip, "--ignore-limits": run.ignore_limits}


def _versions(run: Provenance) -> dict[str, str]:
    return {name: value for name, value in run.versions.items() if not name.startswith("--")}


def _options(run: Provenance) -> dict[str, str]:
    """They change how a kernel is tried, and not which."""
    return {name: value for name, value in run.versions.items() if name.startswith("--")}


def _first_difference(what: str, before: Mapping[str, object], now: Mapping[str, object]) -> str | None:
    for name in before.keys() | now.keys():
        if before.get(name) != now.get(name):
            return f"{what}{name} was {before.get(name, 'not set')}, and is now {now.get(name, 'not set')}"
    return None


def _refusal(change: str) -> GoldenError:
    return GoldenError(f"cannot resume, since results would be mixed: {change}. Leave out --resume to start afresh")
