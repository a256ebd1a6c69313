"""The pytest plugin's work. Each process leaves its cases in a folder, and the main one joins them at the end."""

import pickle
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pytest
import xxhash

from pipeline.core.errors import GoldenError
from pipeline.core.files import replacing
from pipeline.core.notation import counted, printable
from pipeline.core.params import Params
from pipeline.core.provenance import provenance
from pipeline.core.records import GoldenCase, Header, Plan
from pipeline.core.results import Comparison
from pipeline.report import write_reports
from pipeline.stages.compare.caveats import without_npu
from pipeline.store import GOLDEN, OUTPUTS, Reader, Writer
from pipeline.testing import devices, stages
from pipeline.testing.origin import Origin, provenance_of


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._options = options = config.option
        self._opened, self._summary = ExitStack(), ""
        self._failed: dict[str, str] = {}
        self._stored_files: set[str] = set()
        self._renamed: dict[Path, str] = {}
        config.add_cleanup(self._opened.close)
        self._is_worker = hasattr(config, "workerinput")
        if self._is_worker:
            self._parts = Path(getattr(config, "workerinput")["golden_parts"])  # noqa: B009 - added by xdist
        else:
            self._prepare()
        if options.golden_gen:
            self._stage: stages.Together = stages.Generating(self._keep)
        elif options.golden_from:
            goldens = self._opened.enter_context(Reader(options.golden_from, GOLDEN)).cases
            self._stored_files = {case.test.partition("::")[0] for case in goldens.values()}
            self._stage = stages.Executing(self._keep, goldens)
        else:
            self._stage = stages.Together(self._keep)
        stages.push(self._stage)
        self._opened.callback(stages.pop)
        patch = self._opened.enter_context(pytest.MonkeyPatch.context())
        if device := "cpu" if options.golden_gen else options.golden_device:
            patch.setenv(devices.VARIABLE, device)

    def _prepare(self) -> None:
        options, folder = self._options, None
        self._writer: Writer[Any] | None = None
        if path := options.golden_gen or options.golden_save:
            kind: Any = GOLDEN if options.golden_gen else OUTPUTS
            self._writer = self._opened.enter_context(Writer(path, kind, reading=filter(None, [options.golden_from])))
            self._writer.move_aside()
            folder = Path(path).resolve().parent
        if options.golden_html:
            write_reports(Comparison(cases=[], problems=["the tests did not finish"]), html=options.golden_html)
        if bool(options.golden_from) != bool(options.golden_save):
            raise GoldenError("--golden-from and --golden-save go together")
        if sum(map(bool, (options.golden_gen, options.golden_from, options.golden_html))) > 1:
            raise GoldenError(
                "give one of --golden-gen, --golden-from and --golden-html; `golden compare` reports on a split run"
            )
        self._parts = Path(mkdtemp(prefix=".golden-", dir=folder))
        self._opened.callback(shutil.rmtree, self._parts)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["golden_parts"] = str(self._parts)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """A test's id starts at pytest's root folder, which may be another on this machine."""
        files = {item.path: item.nodeid.partition("::")[0] for item in session.items}
        for stored in self._stored_files - {*files.values(), ""}:
            shared = {path: _shared_ending(path, Path(stored)) for path in files}
            best = [path for path, count in shared.items() if count and count == max(shared.values())]
            if len(best) == 1 and files[best[0]] not in self._stored_files:
                self._renamed[best[0]] = files[best[0]] if best[0] in self._renamed else stored

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        file, *rest = item.nodeid.partition("::")
        self._stage.begin("".join([self._renamed.get(item.path, file), *rest]), _code_of(item))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed[report.nodeid] = _cause(report)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._is_worker or self._options.collectonly:
            return
        whole = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not (
            session.shouldfail or session.shouldstop
        )
        try:
            self._summary = self._write(session, whole) if self._writer else self._report(whole)
        except GoldenError as error:
            self._summary, session.exitstatus = f"error: {error}", pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(printable(self._summary))

    def _keep(self, case_id: str, record: Any, origin: Origin | None) -> None:
        path = self._parts / f"{xxhash.xxh3_128_hexdigest(case_id.encode())}.part"
        with replacing(path) as file:
            pickle.dump((case_id, origin), file)
            pickle.dump(record, file, protocol=5)

    def _index(self) -> dict[str, tuple[Origin | None, Path]]:
        found = {}
        for path in self._parts.glob("*.part"):
            with path.open("rb") as file:
                case_id, origin = pickle.load(file)
            found[case_id] = origin, path
        return dict(sorted(found.items()))

    def _write(self, session: pytest.Session, whole: bool) -> str:
        options, writer = self._options, self._writer
        assert writer
        if options.golden_gen and not whole:
            raise GoldenError(f"the tests did not all run, so {writer.path} was not written")
        for test, why in self._failed.items():  # it may have checks that were never reached, or assertions of its own
            name = f"{test}#failed"
            if options.golden_gen:
                error = f"the test failed under --golden-gen: {why}"
                self._keep(name, GoldenCase(id=name, op="test", params=Params(), test=test, error=error), None)
            else:
                self._keep(name, stages.stale(name, f"the test failed under --golden-from: {why}"), None)
        if not (index := self._index()):
            raise GoldenError(f"no test called check(), so {writer.path} was not written")
        if options.golden_gen:
            made = provenance(sources=tuple(session.config.args))
            if _is_filtered(session.config):
                writer.refuse_to_drop(index)
        else:
            made = provenance_of({origin for origin, _ in index.values() if origin}, dict(options.golden_label))
        writer.discard_interrupted()
        writer.begin(Header(provenance=made, plan=Plan(cases=tuple(index))))
        for record in _records(index):
            writer.add(record)
        writer.commit()
        rest = (
            "no kernel ran"
            if options.golden_gen
            else f"nothing was judged: golden compare {options.golden_from} {writer.path}"
        )
        return f"Wrote {writer.path}: {counted(len(index), 'case')}; {rest}"

    def _report(self, whole: bool) -> str:
        if not self._options.golden_html:
            return ""
        results = list(_records(self._index()))
        explained = {result.id.partition(".stress=")[0].partition("#")[0] for result in results if result.blocking}
        problems = [
            f"{test} failed: {why}" for test, why in self._failed.items() if test.partition("#")[0] not in explained
        ]
        problems += ["the tests did not all run"] * (not whole) + ["no test called check() or assert_matches()"] * (
            not results
        )
        notes = without_npu(sorted({result.backend for result in results}))
        write_reports(Comparison(cases=results, problems=problems, notes=notes), html=self._options.golden_html)
        return f"Wrote {self._options.golden_html}: {counted(len(results), 'case')}"


def _shared_ending(one: Path, other: Path) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one.parts[::-1], other.parts[::-1]))))


def _code_of(item: pytest.Item) -> list[Any]:
    """The test's function, and all that runs to prepare it."""
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values()
    setups = ("setUp", "setUpClass", "setUpModule", "setup_method", "setup_class", "setup_function", "setup_module")
    owners = [getattr(item, owner, None) for owner in ("cls", "module")]
    return [
        getattr(item, "function", None),
        *(each.func for overridden in fixtures for each in overridden),
        *(getattr(owner, name, None) for owner in owners for name in setups),
    ]


def _cause(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message).partition("\n")[0] if crash else report.longreprtext.strip().rpartition("\n")[2]


def _records(index: dict[str, tuple[Origin | None, Path]]) -> Iterator[Any]:
    for _, path in index.values():
        with path.open("rb") as file:
            pickle.load(file)
            yield pickle.load(file)
        path.unlink()


def _is_filtered(config: pytest.Config) -> bool:
    chosen = any(config.getoption(name, None) for name in ("keyword", "markexpr", "deselect", "lf"))
    return chosen or any("::" in argument for argument in config.args)
