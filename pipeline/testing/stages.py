"""What a call of `check` does: all three stages at once, or the one that pytest was told to do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import structs

from pipeline.core.params import Params
from pipeline.core.records import GoldenCase, Outcome
from pipeline.testing.fingerprint import fingerprint
from pipeline.testing.judging import failure, judged
from pipeline.testing.origin import Origin
from pipeline.testing.trial import Trial

Keep = Callable[[str, Any, Origin], None]  # takes a case's id, and its golden, outcome or result


class Together:
    """Without the pytest plugin, there is no test to name cases after, and nothing is kept."""

    def __init__(self, keep: Keep = lambda *_: None) -> None:
        self._keep = keep
        self.begin("", None)

    def begin(self, test: str, function: Any) -> None:
        self._test, self._function, self._calls = test, function, Counter[str]()

    def name(self, trial: Trial, call: str = "check") -> str:
        """A test's first check bears its name, and the next ones `name#2`, `name#3`."""
        if not self._test:
            return trial.name
        self._calls[call] += 1
        kind = "" if call == "check" else f"#{call}"
        return self._test + kind + f"#{self._calls[call]}" * (self._calls[call] > 1)

    def check(self, trial: Trial) -> None:
        __tracebackhide__ = True
        for case in trial.goldens(self.name(trial)):
            self.judge(case, trial.launch(case), trial.launch.origin)

    def judge(self, case: GoldenCase, outcome: Outcome, origin: Origin) -> None:
        __tracebackhide__ = True
        case = structs.replace(case, test=self._test)
        result = judged(case, outcome, origin)
        self._judged(result, origin)
        if result.blocking:
            raise failure(result, case, outcome, origin)

    def _judged(self, result: Any, origin: Origin) -> None:
        self._keep(result.id, result, origin)

    def _identity(self, trial: Trial) -> Params:
        return Params({"test": fingerprint(trial, self._function)})


class Generating(Together):
    def check(self, trial: Trial) -> None:
        identity = self._identity(trial)
        for case in trial.goldens(self.name(trial)):
            self._keep(case.id, structs.replace(case, test=self._test, call=identity), Origin())

    def _judged(self, result: Any, origin: Origin) -> None:
        """`assert_matches` is not split: it has its result already."""


class Executing(Generating):
    def __init__(self, keep: Keep, goldens: Mapping[str, GoldenCase]) -> None:
        super().__init__(keep)
        self._stored: dict[str, list[GoldenCase]] = defaultdict(list)
        for case in goldens.values():
            self._stored[case.id.rpartition(".stress=")[0] if case.stress else case.id].append(case)

    def check(self, trial: Trial) -> None:
        __tracebackhide__ = True
        name, origin = self.name(trial), trial.launch.origin
        cases = self._stored.get(name, [])
        if cases and cases[0].call == self._identity(trial):
            for case in cases:
                self._keep(case.id, trial.launch(case), origin)
            return
        why = "the test changed since --golden-gen" if cases else "--golden-gen did not reach this check"
        for case_id in [case.id for case in cases] or [name]:
            self._keep(
                case_id,
                Outcome(id=case_id, op=trial.name, inputs_digest="", status="error", reason=why, stale=why),
                origin,
            )
        raise AssertionError(f"{name}: {why}")


_stack: list[Together] = [Together()]
push, pop = _stack.append, _stack.pop


def current() -> Together:
    return _stack[-1]
