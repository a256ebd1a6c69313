"""The command that runs one case again."""

import re
import shlex
from pathlib import Path

import xxhash

from pipeline.core.records import Provenance
from pipeline.stages.compare.rules import Rules


def rerun_command(
    case_id: str, golden: Path, origin: Provenance | None, rules: Rules, baseline: Path | None, launches: int = 0
) -> str:
    """It writes to a path of its own, so the results that it is meant to explain stay as they are."""
    plain = re.sub(r"[^A-Za-z0-9_.=-]", "_", case_id)[:40]
    tag = plain if plain == case_id else f"{plain}-{xxhash.xxh32_hexdigest(case_id.encode())}"
    source, target = _path(golden), f"rerun-{tag}.h5"
    run, judge = ["golden", "exec", source, "-o", target], ["golden", "compare", source, target]
    shared = ["-k", case_id]
    if origin:
        shared += [word for plugin in origin.plugins for word in ("--plugin", plugin)]
        if origin.backend != "ascend":
            run += ["--backend", origin.backend]
            judge += ["--allow-backend", origin.backend]
        run += ["--kernels", origin.kernels] if origin.kernels else []
        run += ["--ignore-limits"] if origin.ignore_limits else []
    run += ["--repeat", str(launches - 1)] if launches > 2 else []  # one launch is the warm-up
    if tolerance := rules.tolerance:
        judge += ["--standard", tolerance.standard]
        judge += [
            word for name, value in tolerance.options.items() for word in (f"--{name}".replace("_", "-"), repr(value))
        ]
    for option, value in (("--overflow", rules.overflow), ("--subnormals", rules.subnormals), ("--baseline", baseline)):
        judge += [option, str(value)] if value else []
    return " && ".join(shlex.join(words + shared) for words in (run, judge))


def _path(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
