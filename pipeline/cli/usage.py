"""Command lines that are wrong, as in a CI job whose variable is not set."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pipeline.cli.compare import FORMATS

# By command: the outputs file, given its -o.
_OUTPUTS = {"exec": "", "import": "", "merge": "", "run": "outputs.h5"}


def require_values(command: click.Command, words: Sequence[str]) -> None:
    """An empty value would turn a check off, or mean the current folder."""
    if gaps := _filled(command, words)[1]:
        raise click.UsageError(f"{gaps[0]} is given an empty value; is a variable not set?")


def abandon(command: click.Command, words: Sequence[str], cause: str) -> None:
    """Leave what any other failure would: no outputs of an earlier run, and reports that say why."""
    from pipeline.report import report_failure
    from pipeline.store import set_aside

    lenient = {"resilient_parsing": True, "ignore_unknown_options": True, "allow_extra_args": True}
    understood = command.make_context(command.name, _filled(command, words)[0], None, **lenient)
    given: dict[str, Any] = {
        name: value for name, value in understood.params.items() if isinstance(value, Path | tuple | bool)
    }
    reports = {name: given.pop(name, None) for name in FORMATS}
    output, previous = given.pop("output", None), given.pop("previous", None)
    others = [each for value in given.values() for each in (value if isinstance(value, tuple) else [value])]
    reading = [*(path for path in others if isinstance(path, Path)), *map(Path, understood.args)]
    report_failure(cause, reports, reading=reading, previous=previous)
    if output and command.name in _OUTPUTS:
        set_aside(output / _OUTPUTS[command.name], reading=reading, resuming=bool(given.get("resume")))


def _filled(command: click.Command, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words with a stand-in for each value that is empty or has vanished, and what those were given to."""
    options = {name: param for param in command.params if isinstance(param, click.Option) for name in param.opts}
    filled, gaps, waiting = [], [], ""
    for word in words:
        name, equals, value = word.partition("=")
        if waiting and name in options:
            filled.append(os.devnull)
            gaps.append(waiting)
            waiting = ""
        if not word.strip() or (not waiting and name in options and equals and not value.strip()):
            gaps.append(waiting or name.strip() or "an argument")
            word = word.strip() + os.devnull
        filled.append(word)
        waiting = word if not waiting and word in options and not options[word].is_flag else ""
    return filled, gaps
