"""`golden run`. The stages are imported late, since `exec`'s worker can import torch meanwhile."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import threadpoolctl  # noqa: F401  It sets a variable, without which a worker started earlier would not be adopted.

import pipeline
from pipeline.api.paths import Paths, as_folders, as_paths
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.results import Comparison
from pipeline.core.selection import Selection
from pipeline.stages.execute.device import head_start
from pipeline.stages.execute.messages import Setup
from pipeline.store import set_aside

if TYPE_CHECKING:
    from pipeline.stages.execute.stage import Execution
    from pipeline.stages.generate.stage import Generated

_OWN_ARGUMENTS = {"suites", "golden", "output", "outputs", "dry_run", "keep_others", "replay"}


def run(
    suites: Paths,
    folder: str | Path = "golden-run",
    *,
    backend: str = "ascend",
    plugins: Paths = (),
    after_gen: Callable[["Generated"], object] = lambda generated: None,
    after_exec: Callable[["Execution"], object] = lambda executed: None,
    **options: Any,
) -> Comparison:
    """All three stages, through `folder`/golden.h5 and `folder`/outputs.h5.

    `options` are the keywords of `gen`, `exec` and `compare`. Asking for the cpu or cuda backend also allows it.
    `timeout` is for a launch. A filtered run keeps the folder's other cases, unless `force` is set.
    """
    golden, outputs = Path(folder) / "golden.h5", Path(folder) / "outputs.h5"
    set_aside(outputs, resuming=bool(options.get("resume")))  # now, since `gen` may fail or be killed
    options |= {"backend": backend, "plugins": as_paths(plugins)}
    with _head_start(options):
        from pipeline.api.replay import with_earlier_cases

        _check(options)
        filtered = options.get("select") or options.get("max_size") is not None
        options["keep_others"] = bool(filtered) and not (options.get("force") or options.get("shard"))
        launch_limit = {"timeout": options.pop("timeout")} if "timeout" in options else {}
        generated = pipeline.gen(suites, golden, **_taken_by(pipeline.gen, options))
        after_gen(generated)
        if not (options.pop("shard", None) or generated.sizes):  # the golden file is that shard already
            raise GoldenError("nothing selected: none of these cases applies")
        options["select"] = Selection(patterns=tuple(generated.sizes) if filtered else ())
        after_exec(pipeline.exec(golden, outputs, **_taken_by(pipeline.exec, options | launch_limit)))
    judging = _taken_by(pipeline.compare, options | {"allow_backends": [backend]})
    return with_earlier_cases(pipeline.compare(golden, outputs, **judging), golden, outputs, options | launch_limit)


def _head_start(options: dict[str, Any]) -> AbstractContextManager[None]:
    if options.get("in_process") or options.get("ray"):
        return nullcontext()
    return head_start(Setup(backend=options["backend"], opp=as_folders(options.get("opp", ()))))


def _check(options: dict[str, Any]) -> None:
    """Before any time is spent."""
    from pipeline.stages.compare.rules import stated_rules

    stages = (pipeline.gen, pipeline.exec, pipeline.compare)
    known = {name for stage in stages for name in inspect.signature(stage).parameters} - _OWN_ARGUMENTS
    for name in options.keys() - known:
        raise GoldenError(unknown("option", name, sorted(known)))
    stated_rules(**_taken_by(stated_rules, options, "rtol", "atol", "share"))


def _taken_by(function: Callable[..., object], options: dict[str, Any], *more: str) -> dict[str, Any]:
    names = {*inspect.signature(function).parameters, *more}
    return {name: value for name, value in options.items() if name in names}
