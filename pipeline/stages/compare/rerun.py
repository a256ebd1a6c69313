"""The command that runs one case again."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import xxhash

from pipeline.core.records import GoldenCase, Outcome, Provenance
from pipeline.stages.compare.rules import Rules
from pipeline.store import Reader


def rerun_of(
    case: GoldenCase, outcome: Outcome | None, golden: Path, file: Reader[Outcome], rules: Rules, baseline: Path | None
) -> str:
    """It never tests another kernel than the one that made `file`. Empty if no command can."""
    origin = file.header.provenance
    if case.test:
        return shlex.join(["pytest", _path(case.test)])
    if origin.imported:  # only the user's harness can launch that kernel; this judges what it gave
        return shlex.join(_compare(case.id, golden, file.path, origin, rules, baseline))
    if case.owner == "none" and not origin.kernels:
        return ""
    needs = [case.same_bits_as.case] if case.same_bits_as else []
    return rerun_command(case.id, golden, origin, rules, baseline, outcome.launches if outcome else 0, needs=needs)


def rerun_command(
    case_id: str,
    golden: Path,
    origin: Provenance | None,
    rules: Rules,
    baseline: Path | None,
    launches: int = 0,
    *,
    needs: Sequence[str] = (),
) -> str:
    """It writes to a path of its own, so the results that it is meant to explain stay as they are.

    `needs` are the cases that must be launched with this one.
    """
    plain = re.sub(r"[^A-Za-z0-9_.=-]", "_", case_id)[:40]
    tag = plain if plain == case_id else f"{plain}-{xxhash.xxh32_hexdigest(case_id.encode())}"
    target = f"rerun-{tag}.h5"
    run = ["golden", "exec", _path(golden), "-o", target, *(word for name in needs for word in ("-k", name))]
    if origin:
        run += ["--backend", origin.backend] if origin.backend != "ascend" else []
        run += ["--kernels", origin.kernels] if origin.kernels else []
        run += ["--ignore-limits"] if origin.ignore_limits else []
    run += ["--repeat", str(launches - 1)] if launches > 2 else []  # one launch is the warm-up
    judge = _compare(case_id, golden, target, origin, rules, baseline)
    return f"{shlex.join(run + _shared(case_id, origin))} && {shlex.join(judge)}"


def _compare(
    case_id: str, golden: Path, outputs: Path | str, origin: Provenance | None, rules: Rules, baseline: Path | None
) -> list[str]:
    words = ["golden", "compare", _path(golden), _path(outputs)]
    words += ["--allow-backend", origin.backend] if origin and origin.backend != "ascend" else []
    if tolerance := rules.tolerance:
        words += ["--standard", tolerance.standard]
        for name, number in tolerance.options.items():
            words += [f"--{name}".replace("_", "-"), repr(number)]
    for option, value in (("--overflow", rules.overflow), ("--subnormals", rules.subnormals), ("--baseline", baseline)):
        words += [option, str(value)] if value else []
    return words + _shared(case_id, origin)


def _shared(case_id: str, origin: Provenance | None) -> list[str]:
    return ["-k", case_id, *(word for plugin in (origin.plugins if origin else ()) for word in ("--plugin", plugin))]


def _path(path: Path | str) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
