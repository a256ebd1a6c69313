"""What a check means, as digests that another machine can compare. The kernel is no part of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import xxhash

from pipeline.core.tensors import flatten
from pipeline.testing.arguments import dense, is_tensor
from pipeline.testing.sources import Definition, is_users, plain_function, reached
from pipeline.testing.trial import Trial


def fingerprint(trial: Trial, test: Sequence[Any]) -> dict[str, list[str]]:
    """`test` is the test's function, and its fixtures. The inputs' values are left out, since they may be drawn anew.

    `excused` names what the test only uses as its kernel: each machine may choose another.
    """
    functions = list(filter(None, map(plain_function, test)))
    folder = str(Path(functions[0].__code__.co_filename).parent) if functions else ""
    users = [*functions[:1], *(each for each in functions if is_users(each.__code__.co_filename))]
    used = {definition for function in users for definition in reached(function, folder)}
    kernel = plain_function(trial.kernel)
    kernels = reached(kernel, folder) if kernel and is_users(kernel.__code__.co_filename) else set()
    if isinstance(owner := getattr(trial.kernel, "__self__", None), type):  # the `apply` of an autograd function
        methods = filter(None, (plain_function(getattr(owner, name, None)) for name in ("forward", "backward")))
        kernels |= {each for method in methods if is_users(method.__code__.co_filename) for each in reached(method)}
    # The kernel may be written inside the test.
    inner = sorted((each.text for each in kernels), key=len, reverse=True)
    code = [
        _label(name, reduce(lambda text, part: text.replace(part, ""), inner, text)) for name, text, _ in used - kernels
    ]

    forms = [(name, each.dtype.name, each.shape, each.view) for name, each in flatten(trial.arguments.slots()).items()]
    reference = list(_meaning([trial.reference, *trial.arguments.filled({}).values()], set(), set(), inputs=True))
    parts = {
        "the inputs' shapes, dtypes or plain values": (forms, trial.arguments.params()),
        "the options": (trial.settings, trial.stress, trial.in_place, trial.backward),
        "the reference's code": sorted({each.text for each in reference if isinstance(each, Definition)}),
        "values that the reference captures": [each for each in reference if not isinstance(each, Definition)],
    }
    needed = [_label(name, part) for name, part in parts.items()] + sorted(code)
    return {"needed": needed, "excused": sorted({each.name for each in used & kernels})}


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The names of what two fingerprints disagree on."""
    return sorted(
        {
            name
            for ours, theirs in ((one, other), (other, one))
            for label in set(ours.get("needed", ())) - set(theirs.get("needed", ()))
            if (name := label.rpartition("=")[0]) not in theirs.get("excused", ()) or name in ours["excused"]
        }
    )


def _label(name: str, meaning: object) -> str:
    return f"{name}={xxhash.xxh3_64_hexdigest(repr(meaning).encode())}"


def _meaning(value: Any, names: set[str], seen: set[int], *, inputs: bool = False) -> Iterator[object]:
    """The code, numbers and tensors within reach. Of an object, only the attributes that some code `names`.

    They are not stored, so the kernel's host must have the same. Among `inputs`, tensors are stored.
    """
    if is_tensor(value):
        yield from [dense(value).data.digest] * (not inputs)
    elif isinstance(value, int | float | np.number):
        yield value.item() if isinstance(value, np.number) else value
    elif isinstance(value, list | tuple | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _meaning(member, names, seen, inputs=inputs)
    elif id(value) not in seen and not isinstance(value, ModuleType | type):
        seen.add(id(value))
        held = [getattr(value, part, None) for part in ("func", "args", "keywords", "__self__")] * callable(value)
        if (function := plain_function(value)) and is_users(function.__code__.co_filename):
            definitions = reached(function)
            names = names | {name for each in definitions for name in each.uses}
            yield from definitions
            named = [function.__globals__.get(name) for name in sorted(names)]
            # Other globals may be counters, logs or facts about the machine. Their text is among the definitions.
            held += [each for each in named if isinstance(each, float) or is_tensor(each) or _is_module(each)]
            held += [function.__defaults__, function.__kwdefaults__]
            for cell in function.__closure__ or ():
                with suppress(ValueError):
                    held.append(cell.cell_contents)
        elif callable(value):
            yield getattr(value, "__name__", type(value).__name__)
        if _is_module(value):
            held += [*value.state_dict().values(), *value.children()]
        held += [each for name, each in sorted(getattr(value, "__dict__", {}).items()) if name in names]
        yield from _meaning(held, names, seen)


def _is_module(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "children")
