"""`golden exec`: run the kernels on a golden file's inputs."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.api.paths import Paths, as_folders, as_paths, refuse_empty
from pipeline.core.errors import GoldenError
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.stages.execute.messages import Setup
from pipeline.stages.execute.schedule import Indices
from pipeline.stages.execute.stage import Execution, execute
from pipeline.store import aside_on_failure


def exec(
    golden: str | Path,
    output: str | Path,
    *,
    backend: str = "ascend",
    kernels: str | Path | None = None,
    opp: Paths = (),
    timeout: float = 300.0,
    repeat: int = 1,
    resume: bool = False,
    replay: str | Path | None = None,
    labels: Mapping[str, str] | None = None,
    devices: Indices = (0,),
    ignore_limits: bool = False,
    in_process: bool = False,
    select: Selection = EVERYTHING,
    plugins: Paths = (),
    shard: tuple[int, int] | None = None,
    force: bool = False,
    keep_others: bool = False,
    compress: bool = False,
    ray: str | None = None,
) -> Execution:
    """Run each selected case once to warm up and `repeat` times more, and write what came of it to `output`.

    A kernel that raises, crashes or takes more than `timeout` seconds over one launch is a result, not an exception.
    With `keep_others`, the earlier results of unselected cases stay in the file, marked stale if the code has changed.
    `replay`, an outputs file, adds the cases that ran before the selected ones in that run.
    """
    reading = [Path(path) for path in (golden, replay) if path]
    with aside_on_failure(output, reading=reading, resuming=resume):
        refuse_empty(kernels=kernels, ray=ray, replay=replay)
        if replay:
            from pipeline.api.replay import replaying

            if not select or shard or ray or devices == "all" or len(devices) > 1:
                raise GoldenError("--replay repeats one worker's launches: select a case with -k, and name one device")
            select = replaying(replay, select)
        setup = Setup(
            backend=backend,
            kernels=Path(kernels) if kernels else None,
            plugins=as_paths(plugins),
            opp=as_folders(opp),
            timeout=timeout,
            repeat=repeat,
            ignore_limits=ignore_limits,
            in_process=in_process,
        )
        stated = {str(key): str(value) for key, value in (labels or {}).items()}
        return execute(
            Path(golden),
            Path(output),
            setup,
            reading=reading,
            devices=devices,
            ray=ray,
            select=select,
            shard=shard,
            labels=stated,
            resume=resume,
            force=force,
            keep_others=keep_others,
            compress=compress,
        )
