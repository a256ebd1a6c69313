"""What each command but `compare`, `audit`, `doctor`, `ops` and `show` prints when it is done."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.core.notation import byte_size, counted, listed
from pipeline.report.columns import pairs
from pipeline.report.shell import one_line

if TYPE_CHECKING:
    from pipeline.api.extract import Extracted
    from pipeline.api.merge import Merged
    from pipeline.api.shrink import Shrunk
    from pipeline.stages.execute.stage import CaseRun, Execution
    from pipeline.stages.generate.stage import Generated
    from pipeline.store.raw.exporting import Exported
    from pipeline.store.raw.importing import Imported

_MOST_NAMED, _SLOWEST, _MOST_RUNS = 20, 10, 40


def generated(result: "Generated") -> Iterator[str]:
    count = len(result.sizes)
    total = f"{counted(count, 'case')}, {'about ' * result.dry_run}{byte_size(sum(result.sizes.values()))} of tensors"
    if result.dry_run:
        for name, size in result.sizes.items():
            yield (
                f"{'error':>9}  {name}: {result.failed[name]}"
                if name in result.failed
                else f"{byte_size(size):>9}  {name}"
            )
        yield total + f"; {len(result.failed):,} cannot be generated" * bool(result.failed) + "; nothing was written"
    else:
        yield from _headed("These goldens failed:", _causes("", result.failed))
        yield from _headed(
            "A wrong kernel would pass these, so they will be inconclusive:",
            _some(result.trivial),
            "Give them larger inputs or a tighter tolerance, or set allow_trivial: true.",
        )
        counts = {"computed": count - len(result.reused) - len(result.failed)}
        counts |= {"reused": len(result.reused), "failed": len(result.failed)}
        parts = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
        yield f"Wrote {result.path}: {total}" + f" ({parts})" * bool(parts)
    yield from _some(_left_out(result.left_out))
    if result.too_large:
        yield f"left out {result.too_large:,} with inputs over --max-size"
    if result.seed is not None:
        yield f"These inputs come from --seed {result.seed}"


def warnings(result: "Generated") -> Iterator[str]:
    return (f"warning: {line}" for line in _some(result.warnings))


def executed(result: "Execution") -> Iterator[str]:
    """Trouble first, then the slowest."""
    ranked = sorted(result.cases.items(), key=lambda item: (-_trouble(item[1]), -(item[1].time_ms or 0)))
    shown = min(_MOST_RUNS, _SLOWEST + sum(bool(_trouble(run)) for _, run in ranked))
    for name, run in ranked[:shown]:
        time = run.status if run.time_ms is None else f"{run.time_ms:.3f} ms"
        remarks = [run.reason, *run.violations, "" if run.identical else "the launches were not bit-identical"]
        yield f"{time:>13}  {': '.join([name, *filter(None, remarks)])}"
    if len(ranked) > shown:
        yield f"{'':>13}  and {len(ranked) - shown} more; `golden show` lists them all"
    counts = [f"{count} {status}" for status, count in Counter(run.status for run in result.cases.values()).items()]
    counts += [f"{result.resumed} of them kept from the interrupted run"] * bool(result.resumed)
    yield f"{result.path}: {', '.join(counts) or 'no cases'}; on {result.provenance.device}"
    if result.others:
        stale = f"; {result.stale:,} of them are stale until they run again" * bool(result.stale)
        yield f"It also holds {counted(result.others, 'earlier result')}{stale}."
    if result.provenance.backend != "ascend":
        yield f"No NPU produced these outputs: the backend is {result.provenance.backend}."


def lost_devices(result: "Execution") -> Iterator[str]:
    return (f"warning: stopped using a device: {problem}" for problem in result.problems)


def exported(result: "Exported") -> Iterator[str]:
    yield from _causes("no golden: ", result.left_out)
    moved = f"; {result.moved_aside} earlier output file(s) are now *.prev" if result.moved_aside else ""
    yield f"exported {len(result.cases)} case(s) to {result.folder}{moved}"


def imported(result: "Imported") -> Iterator[str]:
    yield from _causes("error: ", result.failed)
    counts = f"{len(result.ran)} imported, {len(result.failed)} error(s), {len(result.skipped)} skipped"
    yield f"wrote {result.path}: {counts}"


def extracted(result: "Extracted") -> Iterator[str]:
    wrote = f"Wrote {', '.join(map(str, (result.golden, *result.outputs)))}: {counted(len(result.cases), 'case')}"
    yield wrote if result.golden else "No case failed, so nothing was written."


def merged(result: "Merged", shards: int) -> Iterator[str]:
    yield f"Wrote {result.path}: {counted(len(result.cases), 'case')} from {counted(shards, 'shard')}"


def shrinking(entry: Mapping[str, Any]) -> Iterator[str]:
    yield f"fails at {pairs(entry['params'])}" + "".join(f", stress={kind}" for kind in entry.get("stress", ()))


def shrunk(result: "Shrunk") -> Iterator[str]:
    yield f"{result.case} ({pairs(result.params)}): {result.reason}"
    yield from result.edges
    if result.needs:
        yield f"It passes alone, and fails only after {listed(result.needs)}, so the suite holds that too."
    if not result.finished:
        yield "The search did not finish, so a smaller case may fail too."
    yield f"Wrote {result.path} after {result.launches} launch(es). To run it:"
    yield f"  {one_line(result.command)}"


def _trouble(run: "CaseRun") -> int:
    return 2 if run.status == "error" or run.violations else int(run.status == "skipped" or not run.identical)


def _some(entries: Sequence[str]) -> list[str]:
    return [*entries[:_MOST_NAMED], *[f"... and {len(entries) - _MOST_NAMED:,} more"] * (len(entries) > _MOST_NAMED)]


def _causes(label: str, causes: Mapping[str, str]) -> list[str]:
    return _some([f"{label}{name}: {cause}" for name, cause in causes.items()])


def _headed(heading: str, entries: Sequence[str], *advice: str) -> list[str]:
    return [heading, *(f"  {entry}" for entry in entries), *advice] if entries else []


def _left_out(reasons: Mapping[str, str]) -> list[str]:
    """A line for each reason, with the kinds of stress or the ids that it applies to."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name.rpartition(".stress=")[2])
    return [f"left out {len(some):,} ({listed(list(dict.fromkeys(some)))}): {why}" for why, some in names.items()]
