"""`golden gen`."""

import math
import re
import secrets
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pipeline.api.paths import Paths, as_paths, refuse_empty
from pipeline.core.errors import GoldenError
from pipeline.core.provenance import provenance
from pipeline.core.records import Header, Plan
from pipeline.core.selection import EVERYTHING, Selection, ids_digest, take_shard
from pipeline.ops.registry import Registry
from pipeline.runtime.workers import standing_by
from pipeline.sources import limits
from pipeline.sources.cann_bench import is_task, load_task
from pipeline.sources.case import Case
from pipeline.sources.problems import require_unique
from pipeline.sources.stress import with_stress
from pipeline.sources.yaml import load_suite
from pipeline.stages.compare.trivial import passes_idle
from pipeline.stages.generate import batches
from pipeline.stages.generate.local import Local
from pipeline.stages.generate.recipe import suite_digest
from pipeline.stages.generate.resources import machine_memory, require_memory
from pipeline.stages.generate.stage import Computer, Generated, estimate, generate


def gen(
    suites: Paths,
    output: str | Path,
    *,
    seed: int | Literal["random"] | None = None,
    select: Selection = EVERYTHING,
    plugins: Paths = (),
    stress: bool = False,
    max_size: int | None = None,
    shard: tuple[int, int] | None = None,
    force: bool = False,
    keep_others: bool = False,
    compress: bool = False,
    dry_run: bool = False,
    reuse: bool = True,
    memory: float | None = None,
    timeout: float | None = 600,
    ray: str | None = None,
) -> Generated:
    """Write the inputs and goldens of the suites' cases to `output`.

    `seed` replaces the suites' seeds. `memory` is a budget in GB, by default half of the machine's. `timeout` is the
    seconds that a plugin's golden may take. `ray` is the address of a cluster to compute on.
    `stress` adds stress cases to every case. `max_size` leaves out cases whose inputs take more bytes. With
    `keep_others`, the file keeps the cases that are not selected.
    A golden that fails is in the result; all else raises `GoldenError`.
    """
    sources, plugin_paths = as_paths(suites), as_paths(plugins)
    number = _seed(seed)
    if memory is not None and not 0 < memory < math.inf:
        raise GoldenError(f"the memory budget must be a positive number of GB, not {memory}")
    refuse_empty(ray=ray)
    with nullcontext() if dry_run or ray or (reuse and Path(output).exists()) else _head_start(plugin_paths):
        everything = load_cases(sources, plugin_paths, number, stress=stress)
        matching = select.apply(everything)
        selected = [case for case in matching if max_size is None or _input_bytes(case) <= max_size]
        if not selected:
            raise GoldenError(f"nothing selected: every case's inputs are larger than {max_size:,} bytes")
        cases = take_shard(selected, shard)
        facts: dict[str, Any] = {"seed": number, "too_large": len(matching) - len(selected)}
        if dry_run:
            return replace(estimate(cases, Path(output)), **facts)
        whole = ids_digest([case.id for case in selected]) if shard else ""
        origin: dict[str, Any] = {"sources": tuple(map(str, sources)), "plugins": tuple(map(str, plugin_paths))}
        header = Header(
            provenance=provenance(
                **origin, code_digest=suite_digest(selected, seeds=seed != "random") if shard else ""
            ),
            plan=Plan(cases=tuple(case.id for case in cases), shard=shard, whole=whole),
        )
        computer: Computer
        if ray:
            from pipeline.stages.generate.cluster import Cluster

            computer = Cluster(address=ray, timeout=timeout)
        else:
            require_memory(cases)
            budget = machine_memory() // 2 if memory is None else int(memory * 1e9)
            computer = Local(memory=budget, timeout=timeout)
        result = generate(
            cases,
            Path(output),
            header,
            computer=computer,
            is_weak=passes_idle,
            may_drop=force or not (select or shard or max_size is not None),
            others=everything if keep_others else None,
            reuse=reuse,
            compress=compress,
        )
        return replace(result, **facts)


def load_cases(
    suites: tuple[Path, ...], plugins: tuple[Path, ...], seed: int | str | None, *, stress: bool
) -> list[Case]:
    """Those that the suites state, and those made from them."""
    cases = with_stress(_load(suites, plugins, _seed(seed)), everywhere=stress)
    require_unique(cases)
    return cases


def _head_start(plugins: tuple[Path, ...]) -> AbstractContextManager[None]:
    """A plugin is loaded here and again in a worker. Let both start, and import torch for it, at the same time."""
    sources = (path.read_bytes() for path in plugins if path.is_file())
    torch = any(re.search(rb"^(import|from) torch\b", source, re.MULTILINE) for source in sources)
    return standing_by({}, ["torch"] * torch + batches.modules(passes_idle)) if plugins else nullcontext()


def _input_bytes(case: Case) -> int:
    """A row alone counts as its batch, without which it cannot be judged."""
    return 0 if case.error else (case.base or case).operator.input_bytes()


def _seed(seed: int | str | None) -> int | None:
    if seed == "random":
        return secrets.randbelow(2**32)
    if seed is not None and not (isinstance(seed, int) and 0 <= seed <= limits.MAX_SEED):
        raise GoldenError(f"the seed must be `random` or a whole number from 0 to 2^63 - 1, not {seed!r}")
    return seed


def _load(suites: tuple[Path, ...], plugins: tuple[Path, ...], seed: int | None) -> list[Case]:
    """Every suite is checked before any is refused."""
    registry, ttk_plugins = Registry(plugins), None
    cases: list[Case] = []
    problems: list[str] = []
    for path in suites:
        try:
            if path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm"):
                from pipeline.sources import ttk
                from pipeline.sources.ttk.plugins import Plugins

                ttk_plugins = ttk_plugins or Plugins(plugins)  # once, since finding them reads every file
                cases += ttk.load_cases(path, ttk_plugins, seed, taken={case.id for case in cases})
            elif is_task(path):
                cases += load_task(path, plugins, seed)
            else:
                cases += load_suite(path, registry, seed)
        except GoldenError as error:
            problems.append(str(error))
        limits.check_case_count(len(cases), path)
    if problems:
        raise GoldenError("\n".join(problems))
    return cases
