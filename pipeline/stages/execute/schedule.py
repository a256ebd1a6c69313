"""Keep devices busy."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Literal, Protocol

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.parallel import run_together
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.tensors import flatten
from pipeline.stages.execute.device import Device
from pipeline.stages.execute.messages import Identity, Job, Setup, ends_batch

Indices = Sequence[int] | Literal["all"]

# Small cases go to a device together, since waiting for each would take longer than launching it.
_BATCH_CASES, _BATCH_BYTES = 64, 1 << 20


class Runner(Protocol):
    """A `Device`, on this host or another."""

    name: str
    ready: bool
    lost: str

    def open(self) -> Identity: ...
    def start(self, jobs: Sequence[Job]) -> None: ...
    def finish(self) -> Outcome: ...
    def recover(self) -> None: ...
    def kill(self) -> None: ...


class Pool:
    """Open devices that agree on their `identity`. `problems` names those that were given up, and why."""

    def __init__(self, setup: Setup, devices: Sequence[Runner]) -> None:
        self._setup, self._devices = setup, devices
        self._stopping = threading.Event()
        identities: list[Identity] = []

        def open_one(device: Runner) -> None:
            try:
                identities.append(device.open())
            except GoldenError as error:
                device.lost = str(error)

        self._together([partial(open_one, device) for device in devices])
        if not identities:
            raise GoldenError(devices[0].lost)
        self.identity = identities[0]
        if not all(map(self.identity.agrees_with, identities)):
            raise GoldenError("the devices differ in chip, libraries or kernels: run each kind into a file of its own")
        self.names = ", ".join(device.name for device in devices if device.ready)

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(device.lost for device in self._devices if device.lost)

    def run(self, cases: Sequence[GoldenCase], store: Callable[[Outcome], None]) -> None:
        """Launch the cases in order. `store` is called from several threads."""
        dispatch = _Dispatch(cases, store, self._stopping, len(self._devices))
        while dispatch.waiting and (usable := [device for device in self._devices if not device.lost]):
            self._together([partial(dispatch.lane, device) for device in usable])
        for case in dispatch.waiting:
            store(Job.load(case).unattempted(self.problems[-1]))

    def _together(self, tasks: Sequence[Callable[[], None]]) -> None:
        if len(tasks) == 1:  # debuggers want the main thread
            tasks[0]()
        else:
            run_together(tasks, abort=self._abort)

    def _abort(self) -> None:
        self._stopping.set()
        for device in self._devices:
            device.kill()


class _Dispatch:
    """One lane per device. While its device runs a case, a lane stores the last outcome and reads the next batch."""

    def __init__(
        self, cases: Sequence[GoldenCase], store: Callable[[Outcome], None], stopping: threading.Event, lanes: int
    ) -> None:
        self.waiting, self._store, self._stopping, self._lanes = deque(cases), store, stopping, lanes
        self._moved: dict[str, str] = {}  # by case: why its first device was lost under it
        self._read: dict[str, Job] = {}  # by case: those at the head of `waiting`
        self._reading = threading.Lock()

    def lane(self, device: Runner) -> None:
        unstored: list[Outcome] = []
        while self.waiting and not device.lost and not self._stopping.is_set():
            if not device.ready:  # before it takes a case that another device could run
                self._flush(unstored)
                device.recover()
                continue
            batch = self._start(device)
            self._flush(unstored)
            with self._reading:
                self._next_batch()
            while batch:
                self._flush(unstored)
                outcome = device.finish()
                unstored += self._settled(batch.popleft(), outcome, device)
                if ends_batch(outcome):
                    with self._reading:
                        self.waiting.extendleft(reversed(batch))
                    batch.clear()
                del outcome
        self._flush(unstored)

    def _start(self, device: Runner) -> deque[GoldenCase]:
        with self._reading:
            batch = deque(self.waiting.popleft() for _ in range(self._next_batch()))
            jobs = [self._read.pop(case.id) for case in batch]
        if jobs:
            device.start(jobs)
        return batch

    def _next_batch(self) -> int:
        """Read it, and count its cases. With several devices it is a small share, so that all end together."""
        most = _BATCH_CASES if self._lanes == 1 else min(_BATCH_CASES, len(self.waiting) // (8 * self._lanes) or 1)
        count = nbytes = 0
        for case in islice(self.waiting, most):
            tensors = (*flatten(case.inputs).values(), *flatten(case.earlier_inputs).values())
            nbytes += sum(tensor.nbytes for tensor in tensors)
            if count and nbytes > _BATCH_BYTES:
                break
            if case.id not in self._read:
                self._read[case.id] = Job.load(case)
            count += 1
        return count

    def _flush(self, unstored: list[Outcome]) -> None:
        while unstored:
            self._store(unstored.pop())

    def _settled(self, case: GoldenCase, outcome: Outcome, device: Runner) -> list[Outcome]:
        """A case whose device vanished gets another, but only once: its kernel may be what takes them down."""
        if self._stopping.is_set():  # what we killed did not crash
            return []
        if case.id in self._moved:
            return [structs.replace(outcome, log=f"moved to another device: {self._moved[case.id]}\n{outcome.log}")]
        if outcome.cause == "not_run":
            self._moved[case.id] = device.lost
            with self._reading:
                self.waiting.append(case)
            return []
        return [outcome]


@contextmanager
def open_pool(setup: Setup, indices: Indices) -> Iterator[Pool]:
    with ExitStack() as opened:

        def new_device(index: int) -> Device:
            device = Device(setup, index)
            opened.callback(device.close)
            return device

        first = new_device(0 if indices == "all" else indices[0])
        count = first.count()
        chosen = range(count) if indices == "all" else indices
        if absent := [index for index in chosen if not 0 <= index < count]:
            raise GoldenError(f"there is no {setup.backend} device {absent[0]}: this host shows 0 to {count - 1}")
        yield Pool(setup, [first, *map(new_device, chosen[1:])])
