import threading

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

    def start(self, job):
        self._job, self._dies = job, self._deadly(job.id)

    def finish(self):
        job = self._job
        if self._dies:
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


def test_the_device_goes_on_while_an_outcome_is_written():
    second_launched, overlapped = threading.Event(), []
    card = Card(lambda name: name == "second" and second_launched.set())
    run([card], ["first", "second"], lambda outcome: overlapped.append(second_launched.wait(60)))
    assert overlapped == [True, True]
