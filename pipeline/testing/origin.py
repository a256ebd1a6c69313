"""Where a test's kernel ran."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from pipeline.core.errors import GoldenError
from pipeline.core.provenance import provenance
from pipeline.core.records import Provenance
from pipeline.testing.arguments import is_torch


class Origin(NamedTuple):
    backend: str = "cpu"
    chip: str = "cpu"
    device: str = "cpu"
    versions: tuple[tuple[str, str], ...] = ()


def device_of(tensors: Iterable[Any]) -> str:
    """Lengths and tables often stay on the host."""
    return next((str(each.device) for each in tensors if is_torch(each) and not each.is_cpu), "cpu")


@cache
def origin_of(device: str) -> Origin:
    if device == "cpu":
        return Origin()
    import torch

    from pipeline.stages.execute.worker.backends import backend_of

    place = torch.device(device)
    backend = backend_of(place)
    name = "ascend" if place.type == "npu" else place.type
    return Origin(name, backend.chip, backend.attach(place.index or 0), tuple(backend.versions().items()))


def provenance_of(origins: Collection[Origin], labels: Mapping[str, str]) -> Provenance:
    """A file names one backend. If any kernel ran off the NPU, it must not be `ascend`."""
    if len({each.chip for each in origins if each.backend == "ascend"}) > 1:
        raise GoldenError("the tests ran on different chips: run each kind into a file of its own")
    weakest = max(sorted(origins), key=lambda each: each.backend != "ascend", default=Origin())
    devices = ", ".join(sorted({each.device for each in origins}))
    return provenance(
        dict(weakest.versions), backend=weakest.backend, chip=weakest.chip, device=devices, labels=dict(labels)
    )
