"""Compute several cases at a time, here or in a worker. Handing a small one over would take longer than it does."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from pipeline.core.parallel import single_threaded
from pipeline.core.records import GoldenCase
from pipeline.ops.plugins import as_operator
from pipeline.runtime import user_code
from pipeline.runtime.reads import Reads
from pipeline.runtime.workers import Worker, WorkerFailure
from pipeline.sources.case import Case
from pipeline.stages.generate.golden import compute, failure

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# No case is begun later than this in a batch. That bounds its memory, and leaves each case its whole timeout.
_SECONDS = 0.05

# Whether a kernel that does nothing would pass. A module-level function, since workers get it by name.
IsWeak = Callable[[GoldenCase], bool]


class Computed(NamedTuple):
    record: GoldenCase
    reads: Reads  # what the user's code read to make it
    weak: bool = False


def never_weak(case: GoldenCase) -> bool:
    """For a caller that does not ask."""
    return False


def modules(is_weak: IsWeak) -> list[str]:
    """What a worker can import ahead."""
    return [__name__, is_weak.__module__]


def code_of(case: Case) -> tuple[object, ...]:
    """The cases of a batch agree on this, since they share their reads."""
    return case.op, case.plugin_files, runs_users_code(case), type(case.operator).__qualname__


def runs_users_code(case: Case) -> bool:
    return bool(case.plugin_files and not case.error and not case.left_out)


def lost(case: Case, cause: str) -> Computed:
    return Computed(failure(case, cause), Reads({("unseen", "the process ended"): ""}))


def compute_here(cases: Sequence[Case], is_weak: IsWeak) -> list[Computed]:
    """The first case, and as many of the next as are quick."""
    return _finished(_records(cases), Reads(), is_weak)


def compute_apart(
    worker: Worker, batch: bytes, is_weak: IsWeak, *, timeout: float | None, one_core: bool = False
) -> list[Computed]:
    """The same for `packed` cases, in a worker. Raises `WorkerFailure`. A worker stays on `one_core` once it is."""
    return worker.call(partial(_unpack_and_compute, is_weak, one_core), batch, timeout=timeout)


def isolated(
    worker: Worker, cases: Sequence[Case], is_weak: IsWeak, *, timeout: float | None, one_core: bool = False
) -> Iterable[list[Computed]]:
    """A crash or a hang costs only its own case: after one, each has its turn alone."""
    try:
        yield compute_apart(worker, packed(cases), is_weak, timeout=timeout, one_core=one_core)
    except WorkerFailure as error:
        if len(cases) == 1:
            yield [lost(cases[0], str(error))]
            return
        for case in cases:
            yield from isolated(worker, [case], is_weak, timeout=timeout, one_core=one_core)


def packed(cases: Sequence[Case], dumps: Callable[[object], bytes] = pickle.dumps) -> bytes:
    """For another process, where a plugin must be loaded before its operator can be unpickled."""
    kind = type(cases[0].operator)
    source = file.source if (file := user_code.home(kind)) else kind.__module__
    with user_code.entered(kind):
        return dumps((None if kind.__module__.startswith("pipeline.") else source, dumps(cases)))


def _unpack_and_compute(is_weak: IsWeak, one_core: bool, batch: bytes) -> list[Computed]:
    source, pickled = pickle.loads(batch)
    if one_core:
        _keep_to_one_core()
    with single_threaded() if one_core else nullcontext():
        with user_code.recording() as reads, user_code.load(source).entered() if source else nullcontext():
            cases: list[Case] = pickle.loads(pickled)
            if source:
                as_operator(type(cases[0].operator))
            records = _records(cases)
        return _finished(records, reads, is_weak)


@cache
def _keep_to_one_core() -> None:
    """For good: the libraries that are loaded, and those to come."""
    if not ONE_THREAD.items() <= os.environ.items():
        os.environ.update(ONE_THREAD)
        threadpool_limits(1)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)


def _records(cases: Sequence[Case]) -> list[GoldenCase]:
    records: list[GoldenCase] = []
    deadline = time.monotonic() + _SECONDS
    for case in cases:
        if records:
            if time.monotonic() > deadline:
                break
            for tensor in records[-1].tensors().values():
                tensor.data.detach()
        records.append(compute(case))
    return records


def _finished(records: Sequence[GoldenCase], reads: Reads, is_weak: IsWeak) -> list[Computed]:
    """With the work that the one writer would otherwise have to do."""
    for tensor in (tensor for record in records for tensor in record.tensors().values()):
        _ = tensor.data.digest
    return [Computed(record, reads, is_weak(record)) for record in records]
