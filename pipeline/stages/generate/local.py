"""Compute cases on this machine: on all cores, and within a memory budget."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from threadpoolctl import threadpool_limits

from pipeline.core.parallel import cores
from pipeline.runtime.workers import Worker, standing_by
from pipeline.sources.case import Case
from pipeline.stages.generate.batches import (
    ONE_THREAD,
    Computed,
    IsWeak,
    compute_here,
    isolated,
    modules,
    runs_users_code,
)
from pipeline.stages.generate.lanes import TINY_COST, Compute, Lanes, overlapped
from pipeline.stages.generate.stage import Deliver

_LARGE_COST = 3e10  # about a second on one core; Ctrl-C waits for the cases that run side by side
_START_SECONDS = 0.2  # about what a worker takes to start
WORKING_COPIES = 4  # the memory that a golden is assumed to take, in units of its tensors' size


@dataclass(frozen=True, kw_only=True)
class Local:
    memory: int  # bytes, for the cases in progress together
    timeout: float | None = None  # for each case of a plugin

    def __call__(self, cases: Sequence[Case], is_weak: IsWeak, deliver: Deliver) -> None:
        self._ours([case for case in cases if not runs_users_code(case)], is_weak, deliver)
        large, small = self._split([case for case in cases if runs_users_code(case)])
        with Worker(modules=modules(is_weak)) as first:
            self._one_by_one(large, partial(isolated, first, is_weak=is_weak, timeout=self.timeout), deliver)
            _in_workers(Lanes(small, deliver), min(cores(), len(small)), is_weak, self.timeout, first)

    def _ours(self, cases: list[Case], is_weak: IsWeak, deliver: Deliver) -> None:
        def here(batch: Sequence[Case]) -> Iterable[list[Computed]]:
            yield compute_here(batch, is_weak)

        tiny = Lanes([case for case in cases if case.cost <= TINY_COST], deliver)
        large, medium = self._split([case for case in cases if case.cost > TINY_COST])
        with threadpool_limits(1):
            tiny.run_here(here, until=lambda: _workers_wanted(tiny) > 0)
            with ExitStack() as starting:
                for _ in range(count := _workers_wanted(tiny)):
                    starting.enter_context(standing_by(ONE_THREAD, modules(is_weak)))
                ready = time.monotonic() + _START_SECONDS
                tiny.run_here(here, until=lambda: time.monotonic() > ready)
                _in_workers(tiny, count, is_weak, None)
            Lanes(medium, deliver).run_side_by_side([here] * cores())
        self._one_by_one(large, here, deliver)

    def _split(self, cases: list[Case]) -> tuple[list[Case], list[Case]]:
        """Those that get the whole machine, and those that share it; the costliest first."""
        alone: list[Case] = []
        together: list[Case] = []
        lanes, cheaper = cores(), 0.0
        for case in sorted(cases, key=lambda case: case.cost):
            leaves_cores_idle = case.cost * (lanes - 1) > 2 * cheaper and case.cost > 100 * TINY_COST
            too_wide = case.nbytes * WORKING_COPIES * lanes > self.memory
            (alone if leaves_cores_idle or too_wide or case.cost > _LARGE_COST else together).append(case)
            cheaper += case.cost
        return alone[::-1], together[::-1]

    def _one_by_one(self, cases: list[Case], compute: Compute, deliver: Deliver) -> None:
        """Each case is written while the next is computed, if both fit."""
        held = 0
        with overlapped(deliver) as (write, wait):
            for case in cases:
                if held + case.nbytes * WORKING_COPIES > self.memory:
                    wait()
                write(*compute([case]))
                held = case.nbytes


def _workers_wanted(tiny: Lanes) -> int:
    """At the pace so far: as many as repay their start, and no more than the one writer can keep up with."""
    if cores() == 1 or tiny.computing < _START_SECONDS / 4:
        return 0
    repaid = int(tiny.left * tiny.computing / tiny.done / (2 * _START_SECONDS))
    return min(cores(), repaid, max(1, round(tiny.computing / tiny.storing)))


def _in_workers(lanes: Lanes, count: int, is_weak: IsWeak, timeout: float | None, *started: Worker) -> None:
    with ExitStack() as opened:
        more = (opened.enter_context(Worker(ONE_THREAD, modules=modules(is_weak))) for _ in range(count - len(started)))
        workers = [*started, *more]
        computes = [partial(isolated, worker, is_weak=is_weak, timeout=timeout, one_core=True) for worker in workers]
        lanes.run_side_by_side(computes, abort=[worker.kill for worker in workers])
