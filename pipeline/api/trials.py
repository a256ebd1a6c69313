"""Take entries of a suite through all three stages, one after another, in workers that stay warm."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

import pipeline
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Outcome
from pipeline.core.results import CaseResult
from pipeline.ops.registry import Registry
from pipeline.runtime.workers import Worker
from pipeline.sources.case import Case
from pipeline.sources.stress import with_stress
from pipeline.sources.yaml import load_suite
from pipeline.sources.yaml.writing import Entry, suite_text
from pipeline.stages.execute.messages import Setup
from pipeline.stages.execute.schedule import Indices, Pool, open_pool
from pipeline.stages.generate.batches import isolated, never_weak, runs_users_code
from pipeline.stages.generate.golden import compute
from pipeline.store import GOLDEN, OUTPUTS, Writer
from pipeline.store.cases import copy

_GOLDEN_SECONDS = 600


class Trials(ExitStack):
    """`judging` are keywords of `compare`. `last` holds the outcomes of the latest trial, by id."""

    def __init__(self, setup: Setup, devices: Indices, judging: Mapping[str, Any]) -> None:
        super().__init__()
        self._setup, self._devices = setup, (0,) if devices == "all" else devices[:1]
        self._judging = {**judging, "allow_backends": [setup.backend], "plugins": setup.plugins}
        self._registry = Registry(setup.plugins)
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="golden-shrink-")))
        self._references, self._device = self.enter_context(Worker()), self.enter_context(ExitStack())
        self._pool: Pool | None = None
        self.last: dict[str, Outcome] = {}
        self.launches = 0

    def cases(self, entry: Entry) -> list[Case]:
        """Raises `GoldenError` if the operator refuses the entry. A stressed entry stands for its stress case alone."""
        (suite := self.folder / "suite.yaml").write_text(suite_text([entry]), encoding="utf-8")
        return [case for case in with_stress(load_suite(suite, self._registry)) if case.stress or "stress" not in entry]

    def run(self, cases: Sequence[Case]) -> list[CaseResult]:
        goldens = [golden for case in cases if not (golden := self._golden(case)).left_out and not golden.error]
        if not goldens:
            return []
        if self._pool is None:
            operators = tuple({(case.op, case.owner) for case in goldens})
            self._pool = self._device.enter_context(
                open_pool(structs.replace(self._setup, operators=operators), self._devices)
            )
        self.last = {}
        self._pool.run(goldens, lambda outcome: self.last.update({outcome.id: outcome}))
        self.launches += sum(outcome.launches or 1 for outcome in self.last.values())
        golden_path, outputs_path = self.folder / "golden.h5", self.folder / "outputs.h5"
        for path in (golden_path, outputs_path):
            path.unlink(missing_ok=True)
        with Writer(golden_path, GOLDEN) as expected, Writer(outputs_path, OUTPUTS) as actual:
            copy(expected, provenance(), goldens)
            copy(actual, provenance(backend=self._setup.backend, chip=self._pool.identity.chip), self.last.values())
            expected.commit()
            actual.commit()
        return pipeline.compare(golden_path, outputs_path, **self._judging).cases

    def start_afresh(self) -> None:
        """The next launch is the first of a new worker."""
        self._device.close()
        self._pool = None

    def _golden(self, case: Case) -> GoldenCase:
        if not runs_users_code(case):
            return compute(case)
        [[computed]] = isolated(self._references, [case], never_weak, timeout=_GOLDEN_SECONDS)
        return computed.record
