"""Keep devices busy."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Literal, Protocol

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.parallel import run_together
from pipeline.core.records import GoldenCase, Outcome
from pipeline.stages.execute.device import Device
from pipeline.stages.execute.messages import Identity, Job, Setup

Indices = Sequence[int] | Literal["all"]


class Runner(Protocol):
    """A `Device`, on this host or another."""

    name: str
    ready: bool
    lost: str

    def open(self) -> Identity: ...
    def run(self, job: Job) -> Outcome: ...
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
        usable = [device for device in self._devices if device.ready]
        dispatch = _Dispatch(cases, usable, store, self._stopping)
        # Beyond one lane per device, one reads the next case and one writes the last.
        self._together([dispatch.lane] * (1 if self._setup.in_process else len(usable) + 2))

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
    """Each lane, in a thread of its own, reads a case, waits for a device, runs the case and stores its outcome."""

    def __init__(
        self,
        cases: Sequence[GoldenCase],
        usable: list[Runner],
        store: Callable[[Outcome], None],
        stopping: threading.Event,
    ) -> None:
        self._waiting, self._usable, self._store, self._stopping = deque(cases), usable, store, stopping
        self._moved: dict[str, str] = {}  # by case: why its first device was lost under it
        self._reading, self._leaving = threading.Lock(), threading.Lock()
        self._free: SimpleQueue[Runner] = SimpleQueue()
        for device in usable:
            self._free.put(device)

    def lane(self) -> None:
        while self._next_case():
            pass

    def _next_case(self) -> bool:
        with self._reading:
            if not self._waiting or self._stopping.is_set():
                return False
            job, device = Job.load(self._waiting[0]), self._free.get()
            case = self._waiting.popleft()
        with ExitStack() as held:
            held.callback(self._release, device)
            outcome = device.run(job)
            del job
            if self._stopping.is_set():  # what we killed did not crash
                return False
            if not (recovering := not device.ready and not device.lost):
                held.close()
            self._settle(case, outcome, device.lost)
            if recovering and self._waiting:
                device.recover()  # before it takes a case that another device could run
        return True

    def _settle(self, case: GoldenCase, outcome: Outcome, lost: str) -> None:
        """A case whose device vanished gets another, but only once: its kernel may be what takes them down."""
        if case.id in self._moved:
            note = f"moved to another device: {self._moved[case.id]}\n"
            self._store(structs.replace(outcome, log=note + outcome.log))
        elif outcome.cause == "not_run" and any(not device.lost for device in self._usable[:]):
            self._moved[case.id] = lost
            self._waiting.append(case)
        else:
            self._store(outcome)

    def _release(self, device: Runner) -> None:
        with self._leaving:
            if device.lost and len(self._usable) > 1:
                self._usable.remove(device)
            else:  # the last one stays, lost or not, to answer for the remaining cases
                self._free.put(device)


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
