"""`exec` on a cluster's devices: one actor per device, around the same `Device` as on one host."""

import os
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import structs

from pipeline.core.errors import GoldenError
from pipeline.core.records import Outcome
from pipeline.runtime.cluster.connection import connected, ray
from pipeline.runtime.cluster.mirror import Files, Shipper, at_home, mirrored, portable
from pipeline.stages.execute.device import Device
from pipeline.stages.execute.digests import VARIABLE
from pipeline.stages.execute.messages import Identity, Job, Setup
from pipeline.stages.execute.schedule import Pool

_RESOURCES = {"ascend": "NPU", "cuda": "GPU"}
_VISIBLE = {"ascend": "ASCEND_RT_VISIBLE_DEVICES", "cuda": "CUDA_VISIBLE_DEVICES"}
_PLACING_SECONDS = 120


@contextmanager
def open_cluster_pool(setup: Setup, address: str) -> Iterator[Pool]:
    with connected(address), ExitStack() as opened:
        files, devices = Shipper().ship(code=_code(setup)), []
        for placement in _placements(setup.backend, address):
            devices.append(_Remote(ray.remote(_OnNode).options(num_cpus=0, **placement).remote(files, portable(setup))))
            opened.callback(devices[-1].close)
        yield Pool(setup, devices)


def _placements(backend: str, address: str) -> list[dict[str, Any]]:
    """Every free device."""
    if resource := _RESOURCES.get(backend):
        claim = {"num_gpus": 1} if resource == "GPU" else {"resources": {resource: 1}}
        placements: list[dict[str, Any]] = [claim] * int(ray.available_resources().get(resource, 0))
    else:  # torch uses all cores of a node
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].keys() & {"CPU", "NPU"}]
        on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        placements = [{"scheduling_strategy": on_node(node["NodeID"], soft=False)} for node in nodes]
    if not placements:
        raise GoldenError(f"the Ray cluster at {address} has no free {resource or 'CPU'} resource")
    return placements


def _code(setup: Setup) -> Iterator[Path]:
    for path in filter(None, (setup.kernels, *setup.plugins)):
        if not path.exists():
            raise GoldenError(f"{path} does not exist")
        yield from path.rglob("*.py") if path.is_dir() else [path]


def _own_card(backend: str) -> int:
    """Ray shows an actor only its own card, unless a RAY_EXPERIMENTAL_NOSET variable tells it not to."""
    if backend not in _RESOURCES:
        return 0
    [card] = ray.get_runtime_context().get_accelerator_ids()[_RESOURCES[backend]]
    visible = os.environ.get(_VISIBLE[backend])
    return visible.split(",").index(card) if visible else int(card)


class _OnNode:
    def __init__(self, files: Files, setup: bytes) -> None:
        self._opened = ExitStack()
        self._opened.enter_context(mirrored(files))
        self._device = Device(settings := pickle.loads(setup), _own_card(settings.backend))
        self._opened.callback(self._device.close)

    def call(self, method: str, *arguments: Any) -> tuple[Any, str, bool, str]:
        """The result or the `GoldenError`, and the device's state after it."""
        device = self._device
        try:
            result = getattr(device, method)(*arguments)
        except GoldenError as error:
            result = error
        if isinstance(result, Outcome):  # --resume looks where the command runs
            files = {at_home(name): digest for name, digest in result.loaded.items() if not name.startswith(VARIABLE)}
            result = structs.replace(result, loaded=files)
        return result, device.name, device.ready, device.lost

    def node(self) -> str:
        return str(ray.util.get_node_ip_address())

    def close(self) -> None:
        self._opened.close()


class _Remote:
    """What the scheduler sees of a device on another node."""

    def __init__(self, actor: Any) -> None:
        self._actor, self._node = actor, ""
        self.name, self.ready, self.lost = "", False, ""

    def open(self) -> Identity:
        try:
            self._node = ray.get(self._actor.node.remote(), timeout=_PLACING_SECONDS)
        except ray.exceptions.RayError as error:
            raise GoldenError(f"Ray could not start on a device: {' '.join(str(error).split())[-300:]}") from None
        identity: Identity = self._call("open")
        return identity

    def start(self, jobs: Sequence[Job]) -> None:
        self._jobs = deque(job.bare() for job in jobs)
        self._actor.call.remote("start", jobs)

    def finish(self) -> Outcome:
        job = self._jobs.popleft()
        with suppress(GoldenError):
            outcome: Outcome = self._call("finish")
            return outcome
        return job.unattempted(self.lost)

    def recover(self) -> None:
        with suppress(GoldenError):
            self._call("recover")

    def kill(self) -> None:
        ray.kill(self._actor)

    def close(self) -> None:
        with suppress(ray.exceptions.RayError):
            ray.get(self._actor.close.remote(), timeout=30 if self._node else 0)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            result, name, self.ready, self.lost = ray.get(self._actor.call.remote(method, *arguments))
        except ray.exceptions.RayActorError:
            self.ready, self.lost = False, f"the Ray node {self._node} went away"
            raise GoldenError(self.lost) from None
        self.name = f"{name} on {self._node}"
        if isinstance(result, GoldenError):
            raise GoldenError(f"{self._node}: {result}")
        return result
