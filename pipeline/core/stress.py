"""The kinds of stress, and what a failure under each usually means."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pipeline.core.errors import GoldenError, unknown


@dataclass(frozen=True)
class Kind:
    group: Literal["values", "masks", "indices", "poison", "layout", "state", "size"]
    cause: str
    opt_in: bool = False


KINDS = {
    "large": Kind("values", "an exp without the maximum taken off, a missing clamp, or a 16-bit sum that overflows"),
    "tiny": Kind("values", "a missing, wrong or misplaced epsilon, or a square that underflows"),
    "offset": Kind("values", "a variance taken as E[x^2] - E[x]^2, or another sum that cancels"),
    "negative": Kind("values", "a maximum that starts from 0, or padding with 0 in place of -inf"),
    "outliers": Kind("values", "a 16-bit intermediate that overflows, or a scale that misses the largest value"),
    "zeros": Kind("values", "a division by a norm or a scale of 0, or a shortcut for zeros"),
    "equal": Kind("values", "a variance or a range of 0, or ties handled with the wrong one of < and <="),
    "subnormals": Kind("values", "subnormal numbers flushed to 0; if they may be, state `subnormals: flush`"),
    "empty_row": Kind("masks", "a row with nothing unmasked, which divides by 0 or takes in masked elements"),
    "masked_tile": Kind("masks", "a running maximum that is still -inf after a tile, or a tile skipped wrongly"),
    "all_set": Kind("masks", "a shortcut, a count or a buffer that is wrong when the mask is all alike"),
    "ends": Kind("indices", "the first or last index mishandled, or an integer sum that overflows"),
    "repeated": Kind("indices", "updates to one place that overwrite each other, or an empty or overfull group"),
    "poison": Kind("poison", "padding or unused blocks that are read and then multiplied by 0"),
    "transposed": Kind("layout", "strides that are ignored"),
    "stepped": Kind("layout", "a last axis that is taken to have stride 1"),
    "sliced": Kind("layout", "a row pitch or a storage offset that is ignored"),
    "broadcast": Kind("layout", "a stride of 0 that is ignored"),
    "state": Kind("state", "a cache keyed by shape or address, or a workspace that is not cleared between calls"),
    "huge": Kind("size", "an offset or a count held in 32 bits", opt_in=True),
}
USUAL = tuple(name for name, kind in KINDS.items() if not kind.opt_in)


def kinds_in(names: Iterable[str]) -> tuple[str, ...]:
    """Each name is a kind or a group of kinds."""
    names, known = list(names), dict.fromkeys([*KINDS, *(kind.group for kind in KINDS.values())])
    for name in names:
        if name not in known:
            raise GoldenError(unknown("kind of stress", name, known))
    return tuple(name for name, kind in KINDS.items() if name in names or kind.group in names)
