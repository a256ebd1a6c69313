"""`golden compare`."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from pipeline.api.hooks import plugin_hook
from pipeline.api.paths import Paths, as_paths, refuse_empty
from pipeline.core.chips import parse_chip
from pipeline.core.errors import GoldenError
from pipeline.core.records import Overflow, Subnormals
from pipeline.core.results import Comparison
from pipeline.core.selection import EVERYTHING, Selection
from pipeline.stages.compare.groups import group_files, require_origin
from pipeline.stages.compare.rules import stated_rules
from pipeline.stages.compare.stage import Stage
from pipeline.store import GOLDEN, OUTPUTS, Reader


def compare(
    golden: str | Path,
    outputs: Paths,
    *,
    standard: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    share: float | None = None,
    overflow: Overflow | None = None,
    subnormals: Subnormals | None = None,
    baseline: str | Path | None = None,
    allow_backends: str | Collection[str] = (),
    allow_skipped: bool = False,
    expect_chips: str | Collection[str] = (),
    require_labels: Mapping[str, str] | None = None,
    known_failures: str | Path | None = None,
    previous: str | Path | None = None,
    select: Selection = EVERYTHING,
    plugins: Paths = (),
) -> Comparison:
    """Judge outputs files against a golden file. Raises `GoldenError` if that cannot be done."""
    refuse_empty(standard=standard, baseline=baseline, known_failures=known_failures, previous=previous)
    refuse_empty(**{"--expect-chips": _words(expect_chips), "--require-label": [*(require_labels or {}).values()]})
    rules = stated_rules(
        standard, rtol=rtol, atol=atol, share=share, overflow=overflow, subnormals=subnormals, baseline=baseline
    )
    chips = [parse_chip(chip) for chip in _words(expect_chips)]
    if not (paths := as_paths(outputs)):
        raise GoldenError("there is no outputs file to judge")
    with ExitStack() as opened:
        goldens = opened.enter_context(Reader(golden, GOLDEN))
        files = [opened.enter_context(Reader(path, OUTPUTS)) for path in paths]
        for file in files:
            require_origin(file, _words(allow_backends), require_labels or {})
        if baseline and any(path.samefile(baseline) for path in paths if Path(baseline).exists()):
            raise GoldenError(f"{baseline} cannot be its own baseline: any errors would pass")
        stage = Stage(
            golden=goldens,
            groups=group_files(files, chips),
            rules=rules,
            baseline=opened.enter_context(Reader(baseline, OUTPUTS)) if baseline else None,
            hook=plugin_hook(as_paths(plugins), opened),
            allow_skipped=allow_skipped,
        )
        comparison = stage.compare(
            select.apply(list(goldens.cases.values())) if select or not goldens.cases else goldens.cases.values()
        )
    if known_failures:
        from pipeline.stages.compare.known import excuse

        comparison = excuse(comparison, Path(known_failures), goldens.cases)
    if previous:
        from pipeline.stages.compare.previous import since

        comparison = since(comparison, Path(previous))
    return comparison


def _words(stated: str | Collection[str]) -> list[str]:
    texts = [stated] if isinstance(stated, str) else stated
    return [word.strip() for text in texts for word in str(text).split(",")]
