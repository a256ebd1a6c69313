"""`golden ops`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.api.describing import Description, describe
from pipeline.api.gen import gen
from pipeline.api.paths import Paths, as_paths
from pipeline.core.errors import GoldenError
from pipeline.ops.registry import Registry
from pipeline.store import GOLDEN, Reader


def operators(name: str | None = None, *, plugins: Paths = ()) -> list[Description]:
    """Every operator that a suite may name, or only `name`. That one's example is generated, to learn its tensors."""
    registry = Registry(as_paths(plugins))
    if name is None:
        return [describe(each, registry) for each in sorted(registry.names())]
    described = describe(name, registry)
    with TemporaryDirectory(prefix="golden-ops-") as folder:
        suite, golden = Path(folder, "example.yaml"), Path(folder, "golden.h5")
        suite.write_text(described.suite, "utf-8")
        try:
            gen(suite, golden, plugins=plugins)
        except GoldenError as error:
            return [replace(described, problem=str(error).replace(f"{folder}/", ""))]
        with Reader(golden, GOLDEN) as file:
            [case] = file.cases.values()
    return [replace(described, problem=case.error) if case.error else replace(described, case=case)]
