"""Find out how much of a whole sort or partition the reference goes on to use."""

from bisect import bisect_left
from functools import cache

import numpy as np

from pipeline.numerics.choices.runs import Runs
from pipeline.numerics.choices.site import Site, Window


def find_window(runs: Runs, number: int) -> Window | None:
    """None if no output depends on the indices."""
    whole = Site(runs.calls[number])
    length, keys = whole.length, whole.keys
    if whole.k < length:
        return whole.window

    @cache
    def unused(start: int, stop: int) -> bool:
        inside = (start <= np.arange(length)) & (np.arange(length) < stop)
        tries = (whole.forced(np.where(inside, others, keys), values_follow=False) for others in whole.scrambles)
        return start >= stop or not any(runs.changed(runs.picking(number, picks)) for picks in tries)

    def enough(depth: int, from_end: bool) -> bool:
        return unused(0, length - depth) if from_end else unused(depth, length)

    if len(cuts := whole.call.cuts or ()) == 2:  # a partition is used on one side of its pivot, or just there
        pivot = cuts[0]
        match unused(0, pivot), unused(pivot + 1, length):
            case True, True:
                return Window(pivot + 1, last_only=True)
            case False, True:
                return Window(pivot + (not unused(pivot, length)))
            case True, False:
                return Window(length - pivot - unused(0, pivot + 1), from_end=True)
    for output in runs.plain.values():  # indices that are returned as they are save the search
        depth, rest = divmod(output.size, whole.layout.count)
        if rest or not 0 < depth <= length or output.dtype.inexact:
            continue
        rows = np.sort(output.values[whole.layout.places(np.arange(whole.layout.count), depth)])
        for from_end, part in ((False, keys[:, :depth]), (True, keys[:, length - depth :])):
            if np.array_equal(rows, np.sort(part)) and enough(depth, from_end):
                return Window(depth, from_end)
    if unused(0, length):
        return None

    def depth_from(from_end: bool) -> int:
        if not enough(length - 1, from_end):
            return int(length)
        most = 1
        while not enough(most, from_end):
            most *= 2
        return bisect_left(range(most), True, lo=most // 2, key=lambda depth: enough(depth, from_end))

    head, tail = depth_from(False), depth_from(True)
    if head + tail == length + 1 and min(head, tail) > 1:
        return Window(head, last_only=True)
    return Window(head) if head <= tail else Window(tail, from_end=True)
