import threading

import pytest

from pipeline.stages.execute.messages import Identity, Setup
from pipeline.stages.execute.schedule import Pool
from tests.stages.execute.goldens import doubling


class Card:
    """Vanishes, as a cluster node may, when `deadly` says so of a case."""

    name, ready, lost = "card", True, ""

    def __init__(self, deadly):
        self._deadly = deadly

    def open(self):
        return Identity(chip="a2", versions={}, source_digest="", code_digest="")

    def start(self, jobs):
        self._jobs = list(jobs)
        self._dies = self._deadly(jobs[0].id)

    def finish(self):
        job, dies = self._jobs.pop(0), self._dies
        self._dies = not dies and self._jobs and self._deadly(self._jobs[0].id)
        if dies:
            self.ready, self.lost = False, "went away"
            return job.unattempted(self.lost)
        return job.outcome("ran")

    def kill(self):
        pass


def run(cards, names, store):
    Pool(Setup(backend="ascend"), cards).run([doubling(name) for name in names], store)


def test_a_case_whose_device_vanishes_moves_once():
    stored, first_try = [], iter([True, False])
    cards = [Card(lambda name: name == "killer" or (name == "unlucky" and next(first_try))) for _ in range(4)]
    run(cards, ["a", "unlucky", "killer", "b", "c"], stored.append)
    statuses = sorted((outcome.id, outcome.status) for outcome in stored)
    assert statuses == [("a", "ran"), ("b", "ran"), ("c", "ran"), ("killer", "error"), ("unlucky", "ran")]
    assert {outcome.id for outcome in stored if "moved to another device" in outcome.log} == {"unlucky", "killer"}
    assert sum(card.ready for card in cards) == 1


@pytest.mark.parametrize("batch", [1, 2])
def test_the_device_goes_on_while_an_outcome_is_written(batch, monkeypatch):
    monkeypatch.setattr("pipeline.stages.execute.schedule._BATCH_CASES", batch)
    second_launched, overlapped = threading.Event(), []
    card = Card(lambda name: name == "second" and second_launched.set())
    run([card], ["first", "second"], lambda outcome: overlapped.append(second_launched.wait(60)))
    assert overlapped == [True, True]
