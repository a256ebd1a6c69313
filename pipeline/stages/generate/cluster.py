"""`gen` on a cluster's CPUs. Ray runs a task again if its node dies."""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from threadpoolctl import threadpool_limits

from pipeline.core.errors import GoldenError
from pipeline.core.parallel import single_threaded
from pipeline.runtime.cluster.connection import connected, ray
from pipeline.runtime.cluster.mirror import Files, Shipper, at_home, mirrored, portable
from pipeline.runtime.reads import Reads
from pipeline.runtime.workers import Worker, WorkerFailure, describe
from pipeline.sources.case import Case
from pipeline.stages.generate.batches import (
    ONE_THREAD,
    Computed,
    IsWeak,
    code_of,
    compute_apart,
    compute_here,
    lost,
    packed,
)
from pipeline.stages.generate.local import WORKING_COPIES
from pipeline.stages.generate.recipe import input_files
from pipeline.stages.generate.stage import Deliver

# A task is worth its round trip, and small enough to spread the work and to lose little with a node.
_BATCH_COST, _BATCH_BYTES, _BATCH_CASES = 1e9, 64 << 20, 100


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """A `Computer` for the gen stage."""

    address: str
    timeout: float | None

    def __call__(self, cases: Sequence[Case], is_weak: IsWeak, deliver: Deliver) -> None:
        with connected(self.address):
            cpus = int(ray.cluster_resources().get("CPU", 0))
            if not cpus:
                raise GoldenError(f"the Ray cluster at {self.address} has no CPU resources")
            task, shipper = ray.remote(_compute_batch), Shipper()
            waiting = deque(_batches(cases, min(_BATCH_CASES, -(-len(cases) // (4 * cpus)))))
            running: dict[Any, list[Case]] = {}
            while waiting or running:
                # Few enough that results cannot pile up ahead of the writer.
                while waiting and len(running) < 2 * cpus:
                    batch = waiting.popleft()
                    running[self._submit(task, batch, is_weak, shipper)] = batch
                [finished], _ = ray.wait(list(running))
                deliver(_records(finished, running.pop(finished)))

    def _submit(self, task: Any, batch: list[Case], is_weak: IsWeak, shipper: Shipper) -> Any:
        files = shipper.ship({path for case in batch for path in input_files(case)}, code=batch[0].plugin_files)
        # Asking for more than any node has would leave the task waiting for ever.
        most = max(node["Resources"].get("memory", 0) for node in ray.nodes() if node["Alive"])
        memory = int(min(most, WORKING_COPIES * sum(case.nbytes for case in batch)))
        users = bool(batch[0].plugin_files)
        pickles = [packed([case], portable) if users else portable([case]) for case in batch]
        return task.options(num_cpus=1, memory=memory).remote(files, users, pickles, is_weak, self.timeout)


def _batches(cases: Sequence[Case], most: int) -> Iterator[list[Case]]:
    """Of one operator and plugin each, with the costliest cases first."""
    batches: list[list[Case]] = []
    for _, alike in groupby(sorted(cases, key=lambda case: (code_of(case), -case.cost)), code_of):
        cost = nbytes = float("inf")
        for case in alike:
            cost, nbytes = cost + case.cost, nbytes + case.nbytes
            if cost > _BATCH_COST or nbytes > _BATCH_BYTES or len(batches[-1]) >= most:
                batches.append([])
                cost, nbytes = case.cost, case.nbytes
            batches[-1].append(case)
    return iter(sorted(batches, key=lambda batch: -batch[0].cost))


def _records(finished: Any, batch: list[Case]) -> list[Computed]:
    try:
        results: list[Computed | str] = ray.get(finished)
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        results = [f"it ended every Ray worker that tried it: {describe(error)}"] * len(batch)
    pairs = zip(batch, results, strict=True)
    return [lost(case, result) if isinstance(result, str) else result for case, result in pairs]


def _compute_batch(
    files: Files, users: bool, cases: list[bytes], is_weak: IsWeak, timeout: float | None
) -> list[Computed | str]:
    """On a node, on one core. A cause stands in for a case whose plugin crashed or hung."""

    def isolated(worker: Worker, case: bytes) -> Computed | str:
        try:
            [(record, reads, weak)] = compute_apart(worker, case, is_weak, timeout=timeout, one_core=True)
            return Computed(record, Reads({(kind, at_home(name)): was for (kind, name), was in reads.items()}), weak)
        except WorkerFailure as error:
            return str(error)

    with mirrored(files), threadpool_limits(1), single_threaded(), Worker(ONE_THREAD) as worker:
        return [isolated(worker, case) if users else compute_here(pickle.loads(case), is_weak)[0] for case in cases]
