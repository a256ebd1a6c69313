"""What a call of `check` does: all three stages at once, or the one that pytest was told to do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xxhash

from pipeline.core.records import GoldenCase, Outcome
from pipeline.numerics.calling import seed_globals
from pipeline.testing.fingerprint import differences, fingerprint
from pipeline.testing.judging import failure, judged
from pipeline.testing.origin import Origin
from pipeline.testing.trial import Trial

__tracebackhide__ = True

Keep = Callable[[str, Any, Origin], None]  # takes a case's id, and its golden, outcome or result


class Together:
    """Without the pytest plugin, there is no test to name cases after, and nothing is kept."""

    def __init__(self, keep: Keep = lambda *_: None) -> None:
        self._keep = keep
        self._test, self._calls = "", Counter[str]()
        self._code: Sequence[Any] = ()

    def begin(self, test: str, code: Sequence[Any]) -> None:
        """`code` is the test's function, and then its fixtures."""
        self._test, self._code, self._calls = test, code, Counter[str]()

    def name(self, trial: Trial, call: str = "check") -> str:
        """A test's first check bears its name, and the next ones `name#2`, `name#3`."""
        if self is _stack[0]:
            return trial.name
        name = (self._test or trial.name) + ("" if call == "check" else f"#{call}")
        self._calls[name] += 1
        return name + f"#{self._calls[name]}" * (self._calls[name] > 1)

    def check(self, trial: Trial) -> None:
        for case in trial.goldens(self.name(trial), self._test):
            self.judge(case, trial.launch(case), trial.launch.origin)

    def judge(self, case: GoldenCase, outcome: Outcome, origin: Origin) -> None:
        result = judged(case, outcome, origin)
        self._judged(result, origin)
        if result.blocking:
            raise failure(result, case, outcome, origin)

    def _judged(self, result: Any, origin: Origin) -> None:
        self._keep(result.id, result, origin)


class Generating(Together):
    def begin(self, test: str, code: Sequence[Any]) -> None:
        """Random shapes and weights must come out alike in both stages."""
        super().begin(test, code)
        seed_globals(xxhash.xxh32_intdigest(test.encode()))

    def check(self, trial: Trial) -> None:
        for case in trial.goldens(self.name(trial), self._test, fingerprint(trial, self._code)):
            self._keep(case.id, case, Origin())

    def _judged(self, result: Any, origin: Origin) -> None:
        """`assert_matches` is not split: it has its result already."""


class Executing(Generating):
    def __init__(self, keep: Keep, goldens: Mapping[str, GoldenCase]) -> None:
        super().__init__(keep)
        self._stored: dict[str, list[GoldenCase]] = defaultdict(list)
        for case in goldens.values():
            self._stored[case.id.rpartition(".stress=")[0] if case.stress else case.id].append(case)

    def check(self, trial: Trial) -> None:
        name, origin = self.name(trial), trial.launch.origin
        cases = self._stored.get(name, [])
        changed = differences(cases[0].call, fingerprint(trial, self._code)) if cases else []
        if cases and not changed:
            for case in cases:
                self._keep(case.id, trial.launch(case), origin)
            return
        why = f"changed since --golden-gen: {', '.join(changed)}" if cases else "--golden-gen did not reach this check"
        for case_id in [case.id for case in cases] or [name]:
            self._keep(case_id, stale(case_id, why), origin)
        raise AssertionError(f"{name}: {why}")


def stale(case_id: str, why: str) -> Outcome:
    return Outcome(id=case_id, op="test", inputs_digest="", status="error", reason=why, stale=why)


_stack: list[Together] = [Together()]
push, pop = _stack.append, _stack.pop


def current() -> Together:
    return _stack[-1]
