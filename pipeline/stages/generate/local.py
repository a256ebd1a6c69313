"""Compute cases on this machine: on all cores, and within a memory budget."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from threadpoolctl import threadpool_limits

from pipeline.core.parallel import cores, run_together, single_threaded
from pipeline.ops.plugins import as_operator
from pipeline.runtime import user_code
from pipeline.runtime.reads import Reads
from pipeline.runtime.workers import Worker, WorkerFailure
from pipeline.sources.case import Case
from pipeline.stages.generate.golden import compute, failure
from pipeline.stages.generate.stage import Computed, Deliver

Compute = Callable[[Case], Computed]

_TINY_COST = 3e6  # below this the interpreter does most of the work, and threads would only fight over its lock
_LARGE_COST = 3e10  # about a second on one core; Ctrl-C waits for the cases that run side by side
WORKING_COPIES = 4  # the memory that a golden is assumed to take, in units of its tensors' size
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True, kw_only=True)
class Local:
    memory: int  # bytes, for the cases in progress together
    timeout: float | None = None  # for each case of a plugin

    def __call__(self, cases: Sequence[Case], deliver: Deliver) -> None:
        self._in_this_process([case for case in cases if not runs_users_code(case)], deliver)
        self._in_workers([case for case in cases if runs_users_code(case)], deliver)

    def _in_this_process(self, cases: list[Case], deliver: Deliver) -> None:
        large, medium = self._split([case for case in cases if case.cost > _TINY_COST])
        with threadpool_limits(1), single_threaded():
            for case in cases:
                if case.cost <= _TINY_COST:
                    deliver(compute_ours(case))
            _side_by_side(medium, [compute_ours] * cores(), deliver)
        self._one_by_one(large, compute_ours, deliver)

    def _in_workers(self, cases: list[Case], deliver: Deliver) -> None:
        large, small = self._split(cases)
        count = min(cores(), len(small))
        with self._workers(count, ONE_THREAD) as workers:
            computes = [partial(self._isolated, worker, alone=False) for worker in workers]
            _side_by_side(small, computes, deliver, abort=[worker.kill for worker in workers])
        with self._workers(1, None) as [worker]:
            self._one_by_one(large, partial(self._isolated, worker, alone=True), deliver)

    def _split(self, cases: list[Case]) -> tuple[list[Case], list[Case]]:
        """Those that get the whole machine, and those that share it; the costliest first."""
        alone: list[Case] = []
        together: list[Case] = []
        lanes, cheaper = cores(), 0.0
        for case in sorted(cases, key=lambda case: case.cost):
            leaves_cores_idle = case.cost * (lanes - 1) > 2 * cheaper and case.cost > 100 * _TINY_COST
            too_wide = case.nbytes * WORKING_COPIES * lanes > self.memory
            (alone if leaves_cores_idle or too_wide or case.cost > _LARGE_COST else together).append(case)
            cheaper += case.cost
        return alone[::-1], together[::-1]

    def _one_by_one(self, cases: list[Case], compute_one: Compute, deliver: Deliver) -> None:
        """Each case is written while the next is computed, if both fit."""
        writing: Future[None] | None = None
        held = 0
        with ThreadPoolExecutor(1) as writer:
            for case in cases:
                if writing and held + case.nbytes * WORKING_COPIES > self.memory:
                    writing.result()
                record = compute_one(case)
                if writing:
                    writing.result()
                writing, held = writer.submit(deliver, record), case.nbytes
                del record
            if writing:
                writing.result()

    @contextmanager
    def _workers(self, count: int, env: dict[str, str] | None) -> Iterator[list[Worker]]:
        with ExitStack() as opened:
            yield [opened.enter_context(Worker(env)) for _ in range(count)]

    def _isolated(self, worker: Worker, case: Case, *, alone: bool) -> Computed:
        function = compute_users if alone else _compute_on_one_core
        try:
            return worker.call(function, packed(case), timeout=self.timeout)
        except WorkerFailure as error:
            return lost(case, str(error))


def runs_users_code(case: Case) -> bool:
    return bool(case.plugin_files and not case.error and not case.left_out)


def lost(case: Case, cause: str) -> Computed:
    return failure(case, cause), Reads({("unseen", "the process ended"): ""})


def compute_ours(case: Case) -> Computed:
    return compute(case), Reads()


def packed(case: Case, dumps: Callable[[object], bytes] = pickle.dumps) -> bytes:
    """For another process, where a plugin must be loaded before its operator can be unpickled."""
    kind = type(case.operator)
    source = file.source if (file := user_code.home(kind)) else kind.__module__
    with user_code.entered(kind):
        return dumps((None if kind.__module__.startswith("pipeline.") else source, dumps(case)))


def compute_users(packed: bytes) -> Computed:
    source, pickled = pickle.loads(packed)
    with user_code.recording() as reads, user_code.load(source).entered() if source else nullcontext():
        case: Case = pickle.loads(pickled)
        if source:
            as_operator(type(case.operator))
        record = compute(case)
    return record, reads


def _compute_on_one_core(packed: bytes) -> Computed:
    with single_threaded():
        return compute_users(packed)


def _side_by_side(
    cases: list[Case], computes: Sequence[Compute], deliver: Deliver, abort: Sequence[Callable[[], None]] = ()
) -> None:
    """One thread for each of `computes`. After an error or Ctrl-C no case is begun, and `abort` ends those running."""
    if not cases:
        return
    waiting = deque(cases)

    def lane(compute_one: Compute) -> None:
        with single_threaded():
            while case := next_case():
                deliver(compute_one(case))

    def next_case() -> Case | None:
        with suppress(IndexError):
            return waiting.popleft()
        return None

    def stop() -> None:
        waiting.clear()
        for end in abort:
            end()

    run_together([partial(lane, compute_one) for compute_one in computes], abort=stop)
