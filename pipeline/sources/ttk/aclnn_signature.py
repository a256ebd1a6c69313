"""Which of an aclnn API's parameters take a row's tensors, its scalars and its other attributes.

The header tells. A machine without CANN seldom has it, but a plugin's golden has the same parameters in the same order.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.core.errors import GoldenError
from pipeline.core.nesting import deep_flat
from pipeline.ops.apis import header
from pipeline.ops.apis.signature import Parameter
from pipeline.sources.ttk.plugins import Plugin
from pipeline.sources.ttk.row import Row

_SCALAR_NAME = re.compile(r"(?i)alpha|beta|scalar|value|other|exponent|threshold|slope")
_OUTPUT_NAME = re.compile(r"(?i)_(ref|out|output)(_?optional)?$|(?-i:Ref|Out|Output)(optional)?$|^output$")
_INCOMING = ("gradoutput", "gradout", "attentionout")  # inputs of a backward API, despite their names
_REMEDY = "put the API's aclnn_*.h in a folder that you pass to --plugin"


@dataclass(frozen=True)
class Argument:
    name: str  # where the row has an attribute for it, in the row's spelling
    kind: Literal["tensor", "scalar", "value"]
    default: Any = None


def arguments_of(row: Row, plugin: Plugin) -> tuple[Argument, ...]:
    """In the header's order. If nothing tells the order, there are only the tensors and the scalars."""
    spellings = {_plain(key): key for key in row.attributes}
    positional = [each for each in plugin.parameters if not each.keyword_only]
    names = [each.name for each in plugin.header or positional]
    names = [name if name in row.attributes else spellings.get(_plain(name), name) for name in names]
    defaults = [each.default for each in positional] + [None] * len(names)
    if plugin.header:
        tensors = [i for i, each in enumerate(plugin.header) if each.type in header.TENSORS]
        scalars = [i for i, each in enumerate(plugin.header) if each.type in header.SCALARS]
        if (len(tensors), len(scalars)) != (len(row.inputs), len(row.scalars)):
            raise GoldenError(
                f"the row lists {len(row.inputs)} tensor(s) and {len(row.scalars)} in scalar_dtypes, "
                f"but the header has {row.op}({', '.join(map(str, plugin.header))})"
            )
    elif positional:
        tensors = _guess_tensors(row, names, positional)
        scalars = _guess_scalars(row, names, [i for i in range(len(names)) if i not in tensors], defaults)
    else:
        keys = list(row.attributes)
        stated = _guess_scalars(row, keys, range(len(keys)), [None] * len(keys))
        return (
            *(Argument(f"tensor{i}", "tensor") for i in range(len(row.inputs))),
            *(Argument(keys[i], "scalar") for i in stated),
        )
    return tuple(
        Argument(name, "tensor" if i in tensors else "scalar" if i in scalars else "value", defaults[i])
        for i, name in enumerate(names)
    )


def outputs_of(row: Row, names: Sequence[str]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """By TTK's rules, the tensors that are outputs, and those of them that are inputs too."""
    in_place, last = row.op.startswith("aclnnInplace"), len(names) - 1
    named = [i for i, name in enumerate(names) if _OUTPUT_NAME.search(name)]
    if re.search("Backward|Grad", row.op):
        named = [i for i in named if _plain(names[i]) not in _INCOMING and (names[i] != "output" or i == last)]
    outputs = tuple([i for i in row.written if i is not None] or named or [0 if in_place else last])
    read = (i for i in outputs if i in row.in_place or (in_place and i == 0) or re.search("(_r|R)ef$", names[i]))
    return outputs, tuple(read)


def _guess_tensors(row: Row, names: Sequence[str], parameters: Sequence[Parameter]) -> list[int]:
    """Those that no attribute names. An attribute may also hold a tensor's values, and a scalar may have none."""

    def unlikeness(i: int) -> int:
        if names[i] in row.attributes:
            return 2 if isinstance(row.attributes[names[i]], list | tuple) else 4
        return 3 if parameters[i].default is not None else int(bool(row.scalars and _SCALAR_NAME.search(names[i])))

    ranked, count = sorted(range(len(names)), key=unlikeness), len(row.inputs)
    if count > len(names):
        raise GoldenError(f"the row lists {count} tensors, but the golden takes only {', '.join(names)}")
    chosen = sorted(ranked[:count])
    if 0 < count < len(names) and unlikeness(ranked[count - 1]) == unlikeness(ranked[count]):
        rivals = [i for i in ranked if unlikeness(i) == unlikeness(ranked[count])]
        # A golden may end in a parameter of its own. Otherwise it is anyone's guess, and a wrong one must not pass.
        if names[ranked[count]] in row.attributes or ranked[count] < len(names) - 1:
            chosen = _by_size(row, names, chosen, rivals)
    return chosen


def _by_size(row: Row, names: Sequence[str], chosen: list[int], rivals: list[int]) -> list[int]:
    """Of several attributes, those that have as many values as the tensor that would go there."""
    certain = [i for i in chosen if i not in rivals]
    for i in rivals:
        tensor = row.inputs[min(sum(other < i for other in certain), len(row.inputs) - 1)]
        if names[i] in row.attributes and len(deep_flat(row.attributes[names[i]])) == getattr(tensor, "size", None):
            certain.append(i)
    if len(certain) != len(chosen):
        raise GoldenError(f"cannot tell which of {', '.join(names[i] for i in rivals)} take tensors: {_REMEDY}")
    return sorted(certain)


def _guess_scalars(row: Row, names: Sequence[str], candidates: Sequence[int], defaults: Sequence[Any]) -> list[int]:
    """`exec` takes a stated one by the header's name, so a wrong guess changes only the type that the golden gets."""

    def unlikeness(i: int) -> tuple[bool, bool, bool]:
        value = deep_flat(row.attributes.get(names[i], defaults[i]))[:1]
        return not _SCALAR_NAME.search(names[i]), not any(isinstance(each, float) for each in value), value != [None]

    numbers = [i for i in candidates if not isinstance(row.attributes.get(names[i]), str)]
    if len(numbers) < len(row.scalars):
        raise GoldenError(f"cannot tell the names of the row's scalars: give their values in attributes, or {_REMEDY}")
    return sorted(sorted(numbers, key=unlikeness)[: len(row.scalars)])


def _plain(name: str) -> str:
    return name.replace("_", "").lower().removesuffix("optional")
