"""Keep this host's devices busy."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Literal

from pipeline.errors import GoldenError
from pipeline.execute.device import Device
from pipeline.execute.messages import Identity, Job, Setup
from pipeline.records import GoldenCase, Outcome

Indices = Sequence[int] | Literal["all"]


class Pool:
    """Open devices that agree on their `identity`. `problems` names those that were given up, and why."""

    def __init__(self, setup: Setup, devices: list[Device]) -> None:
        self._setup, self._devices = setup, devices
        self._stopping = False
        identities: list[Identity] = []

        def open_one(device: Device) -> None:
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
        waiting, reading = deque(cases), threading.Lock()
        free: SimpleQueue[Device] = SimpleQueue()
        usable = [device for device in self._devices if device.ready]
        for device in usable:
            free.put(device)
        leaving = threading.Lock()

        def release(device: Device) -> None:
            with leaving:
                if device.lost and len(usable) > 1:
                    usable.remove(device)
                else:  # the last one stays, lost or not, to answer for the remaining cases
                    free.put(device)

        def lane() -> None:
            while True:
                with reading:
                    if not waiting or self._stopping:
                        return
                    job, device = Job.load(waiting[0]), free.get()
                    waiting.popleft()
                with ExitStack() as held:
                    held.callback(release, device)
                    outcome = device.run(job)
                    del job
                    if self._stopping:  # what we killed did not crash
                        return
                    if healthy := device.ready:
                        held.close()
                    store(outcome)
                    del outcome
                    if not healthy and not device.lost and waiting:
                        device.recover()  # before it takes a case that another device could run

        # Beyond one lane per device, one reads the next case and one writes the last.
        self._together([lane] * (1 if self._setup.in_process else len(usable) + 2))

    def _together(self, tasks: Sequence[Callable[[], None]]) -> None:
        if len(tasks) == 1:  # debuggers want the main thread
            tasks[0]()
            return
        with ThreadPoolExecutor(len(tasks)) as threads:
            try:
                for ended in wait([threads.submit(task) for task in tasks], return_when=FIRST_EXCEPTION).done:
                    ended.result()
            except BaseException:
                self._stopping = True
                for device in self._devices:
                    device.kill()
                raise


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
