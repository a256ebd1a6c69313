"""Hand cases out to threads and workers: singly, but for tiny ones of one operator."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from pipeline.core.parallel import run_together, single_threaded
from pipeline.sources.case import Case
from pipeline.stages.generate.batches import Computed, code_of
from pipeline.stages.generate.stage import Deliver

# Gives the first of the cases at least, and any others in order.
Compute = Callable[[Sequence[Case]], Iterable[list[Computed]]]

TINY_COST = 3e6  # below this the interpreter does most of the work, and threads would only fight over its lock
_MOST_IN_BATCH = 256


class Lanes:
    """`computing` and `storing` are the seconds that `done` cases took; `left` are still to be taken."""

    def __init__(self, cases: Sequence[Case], deliver: Deliver) -> None:
        groups: dict[object, list[Case]] = {}
        for case in cases:
            groups.setdefault(code_of(case) if case.cost <= TINY_COST else case.id, []).append(case)
        self._groups, self._deliver = deque(groups.values()), deliver
        self._taking, self._stopped, self._count = threading.Lock(), False, 1
        self.left, self.done, self.computing, self.storing = len(cases), 0, 0.0, 0.0

    def run_here(self, compute: Compute, until: Callable[[], bool]) -> None:
        with single_threaded():
            started = time.monotonic()
            for computed in self._batches(compute, until):
                between = time.monotonic()
                self._deliver(computed)
                self.done += len(computed)
                self.computing += between - started
                self.storing += (started := time.monotonic()) - between

    def run_side_by_side(self, computes: Sequence[Compute], abort: Sequence[Callable[[], None]] = ()) -> None:
        """A thread for each of `computes`. After an error or Ctrl-C no batch is begun, and `abort` ends the others."""

        def lane(compute: Compute) -> None:
            with single_threaded(), overlapped(self._deliver) as (deliver, wait):
                for computed in self._batches(compute):
                    deliver(computed)
                    if len(computed) == 1:  # it may be too large to hold beside the next
                        wait()
                    del computed

        def stop() -> None:
            self._stopped = True
            for end in abort:
                end()

        if self.left:
            self._count = len(computes)
            run_together([partial(lane, compute) for compute in computes], abort=stop)

    def _batches(self, compute: Compute, until: Callable[[], bool] = lambda: False) -> Iterator[list[Computed]]:
        """They grow for as long as they come back whole."""
        done = 0
        while not (self._stopped or until()) and (batch := self._take(2 * done)):
            done = 0
            for computed in compute(batch):
                if self._stopped:  # what we killed did not crash
                    return
                done += len(computed)
                yield computed
                del computed
            self._put_back(batch[done:])

    def _take(self, wanted: int) -> list[Case]:
        with self._taking:
            if not self._groups:
                return []
            # Small beside what is left, so that the lanes end together.
            count = max(1, min(wanted, _MOST_IN_BATCH, self.left // (8 * self._count)))
            batch = self._groups[0][:count]
            del self._groups[0][:count]
            if not self._groups[0]:
                self._groups.popleft()
            self.left -= len(batch)
            return batch

    def _put_back(self, cases: list[Case]) -> None:
        with self._taking:
            self._groups.extendleft([cases] if cases else [])
            self.left += len(cases)


@contextmanager
def overlapped(deliver: Deliver) -> Iterator[tuple[Deliver, Callable[[], None]]]:
    """Yields a `deliver` that waits only for the delivery before, and a function that waits for this one."""
    pending: list[Future[None]] = []

    def wait() -> None:
        while pending:
            pending.pop().result()

    def in_background(computed: Sequence[Computed]) -> None:
        wait()
        pending.append(writer.submit(deliver, computed))

    with ThreadPoolExecutor(1) as writer:
        yield in_background, wait
        wait()
