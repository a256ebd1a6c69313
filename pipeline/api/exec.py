"""`golden exec`: run the kernels on a golden file's inputs."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.api.paths import Paths, as_paths
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.stages.execute.messages import Setup
from pipeline.stages.execute.schedule import Indices
from pipeline.stages.execute.stage import Execution, execute


def exec(
    golden: str | Path,
    output: str | Path,
    *,
    backend: str = "ascend",
    kernels: str | Path | None = None,
    timeout: float = 300.0,
    repeat: int = 1,
    resume: bool = False,
    labels: Mapping[str, str] | None = None,
    devices: Indices = (0,),
    ignore_limits: bool = False,
    in_process: bool = False,
    select: Selection = EVERYTHING,
    plugins: Paths = (),
    shard: tuple[int, int] | None = None,
    force: bool = False,
    compress: bool = False,
    ray: str | None = None,
) -> Execution:
    """Run each selected case once to warm up and `repeat` times more, and write what came of it to `output`.

    A kernel that raises, crashes or takes more than `timeout` seconds over one launch is a result, not an exception.
    """
    setup = Setup(
        backend=backend,
        kernels=Path(kernels) if kernels else None,
        plugins=as_paths(plugins),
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
        devices=devices,
        ray=ray,
        select=select,
        shard=shard,
        labels=stated,
        resume=resume,
        force=force,
        compress=compress,
    )
