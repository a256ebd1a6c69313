"""From a golden file to an outputs file."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from msgspec import structs

from pipeline.core.chips import require_backend
from pipeline.core.errors import GoldenError
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Header, Outcome, Plan, Provenance
from pipeline.core.selection import Selection, ids_digest, take_shard
from pipeline.runtime.progress import progress
from pipeline.stages.execute.device import head_start
from pipeline.stages.execute.messages import Setup
from pipeline.stages.execute.resume import changes, finished
from pipeline.stages.execute.schedule import Indices, Pool, open_pool
from pipeline.store import GOLDEN, OUTPUTS, Contents, DamagedFile, Reader, Unstorable, Writer
from pipeline.store.cases import selected


@dataclass(frozen=True, kw_only=True)
class CaseRun:
    """An `Outcome` without its tensors."""

    status: str  # ran, error or skipped
    reason: str
    violations: tuple[str, ...]
    identical: bool  # all launches gave the same bits
    time_ms: float | None  # the median, after the warm-up

    @classmethod
    def of(cls, outcome: Outcome) -> "CaseRun":
        return cls(
            status=outcome.status,
            reason=outcome.reason,
            violations=outcome.violations,
            identical=len(outcome.results) < 2,
            time_ms=median(outcome.times_ms) if outcome.times_ms else None,
        )


@dataclass(frozen=True, kw_only=True)
class Execution:
    path: Path
    provenance: Provenance
    cases: dict[str, CaseRun]
    resumed: int  # cases kept from an interrupted run
    problems: tuple[str, ...]  # devices that were given up, and why
    others: int = 0  # earlier results of unselected cases that the file still holds
    stale: int = 0  # those of them that may not be today's kernel's


def execute(
    golden: Path,
    output: Path,
    setup: Setup,
    *,
    reading: Sequence[Path],
    devices: Indices,
    ray: str | None,
    select: Selection,
    shard: tuple[int, int] | None,
    labels: dict[str, str],
    resume: bool,
    force: bool,
    keep_others: bool,
    compress: bool,
) -> Execution:
    _check(setup, devices, ray)
    with Writer(output, OUTPUTS, reading=reading, compress=compress) as writer, ExitStack() as opened:
        if not ray:
            opened.enter_context(head_start(setup))
        reader = opened.enter_context(Reader(golden, GOLDEN))
        chosen = list(selected(reader.cases, select).values())
        cases = take_shard(chosen, shard)
        plan = Plan(cases=tuple(case.id for case in cases))
        if shard:
            plan = structs.replace(plan, shard=shard, whole=ids_digest([case.id for case in chosen]))
        elif not select:  # the outputs of a golden shard are that shard
            plan = reader.header.plan
        others = writer.latest() if keep_others else None
        if keep_others:
            writer.limit_to(plan.cases)
        elif (select or shard) and not force:
            writer.refuse_to_drop(plan.cases)
        writer.move_aside(resuming=resume)
        earlier = writer.interrupted() if resume else []

        runnable = [case for case in cases if case.error is None]
        pool = opened.enter_context(_open(_for_cases(setup, chosen), devices, ray))
        made = provenance(
            pool.identity.versions,
            sources=(str(golden),),
            backend=setup.backend,
            ignore_limits=setup.ignore_limits,
            chip=pool.identity.chip,
            device=pool.names,
            labels=labels,
            kernels=str(setup.kernels or ""),
            plugins=tuple(map(str, setup.plugins)),
            code_digest=pool.identity.code_digest,
        )
        kept = finished(earlier, runnable, made)
        if kept:  # a file is as old as its oldest result
            made = structs.replace(made, created=min(run.header.provenance.created for run in earlier if run.cases))
        if not resume:
            writer.discard_interrupted()
        carried = _carried(others, reader.cases.keys() - plan.cases, made) if others else []
        if others and carried:
            held = {*plan.cases, *(outcome.id for outcome in carried)}
            plan = Plan(cases=tuple(name for name in reader.cases if name in held))
            made = structs.replace(made, created=min(made.created, others.header.provenance.created))
        writer.begin(Header(provenance=made, plan=plan))

        runs: dict[str, CaseRun] = {}
        with progress("exec", len(cases)) as advance:

            def store(outcome: Outcome) -> None:
                try:
                    writer.add(outcome)
                except Unstorable as error:
                    writer.add(outcome := _without_results(outcome, error))
                runs[outcome.id] = CaseRun.of(outcome)
                advance()

            for outcome in kept:
                with suppress(DamagedFile):  # a power cut took its tensors, so it runs again
                    store(outcome)
            resumed = len(runs)
            for case in cases:
                if case.error is not None:
                    store(_without_golden(case))
            pool.run([case for case in runnable if case.id not in runs], store)
        for outcome in carried:
            try:
                writer.add(outcome)
            except DamagedFile as error:
                writer.add(_without_results(outcome, error))
        writer.commit()
    return Execution(
        path=Path(output),
        provenance=made,
        cases={case.id: runs[case.id] for case in cases},
        resumed=resumed,
        problems=pool.problems,
        others=len(carried),
        stale=sum(bool(outcome.stale) for outcome in carried),
    )


def _check(setup: Setup, devices: Indices, ray: str | None) -> None:
    require_backend(setup.backend)
    if not setup.timeout > 0:
        raise GoldenError(f"--timeout must be a positive number of seconds, not {setup.timeout}")
    if setup.repeat < 1:
        raise GoldenError(f"--repeat must be at least 1, not {setup.repeat}")
    if devices != "all" and (isinstance(devices, str) or not devices or len(set(devices)) < len(devices)):
        raise GoldenError(f"--devices must be `all` or distinct device numbers, not {devices!r}")
    if setup.in_process and (setup.repeat > 1 or devices == "all" or len(devices) > 1):
        raise GoldenError("--in-process makes one launch on one device: leave out --repeat, and name one device")
    if ray and (setup.in_process or tuple(devices) != (0,)):
        raise GoldenError("--ray uses every free device of the cluster: leave out --devices and --in-process")


def _open(setup: Setup, devices: Indices, ray: str | None) -> AbstractContextManager[Pool]:
    if not ray:
        return open_pool(setup, devices)
    from pipeline.stages.execute.cluster import open_cluster_pool

    return open_cluster_pool(setup, ray)


def _for_cases(setup: Setup, cases: Sequence[GoldenCase]) -> Setup:
    """All selected cases count, not only this shard's, so that every shard loads the same code."""
    operators = {(case.op, case.owner) for case in cases if case.error is None}
    return structs.replace(setup, operators=tuple(sorted(operators)))


def _without_golden(case: GoldenCase) -> Outcome:
    reason = f"there is no golden: {case.error}"
    return Outcome(id=case.id, op=case.op, inputs_digest=case.inputs_digest(), status="error", reason=reason)


def _without_results(outcome: Outcome, cause: GoldenError) -> Outcome:
    return structs.replace(outcome, status="error", reason=str(cause), results=[], unwritten={})


def _carried(earlier: Contents[Outcome], names: Collection[str], now: Provenance) -> list[Outcome]:
    """The file's header speaks for all of its results, so one that it does not describe is marked."""

    def marked(outcome: Outcome) -> Outcome:
        if outcome.stale or not (difference := change(earlier.header.provenance, outcome)):
            return outcome
        return structs.replace(outcome, stale=f"it was kept from an earlier run, and {difference}")

    change = changes(now)
    return [marked(earlier.cases[name]) for name in earlier.cases if name in names]
