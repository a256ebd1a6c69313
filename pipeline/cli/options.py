"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

import pipeline

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path)
plugins = click.option(
    "--plugin", "plugins", multiple=True, type=PATH, help="A file or folder of operators or TTK goldens."
)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def common(command: Command) -> Command:
    """Every command's options, which arrive as `select` and `plugins`."""

    @click.option("-k", "patterns", multiple=True, metavar="PATTERN", help="Only this case: an exact id, else a glob.")
    @click.option("--op", "ops", multiple=True, metavar="NAME", help="Only cases of this operator.")
    @click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with this tag.")
    @plugins
    @wraps(command)
    def selecting(*, patterns: tuple[str, ...], ops: tuple[str, ...], tags: tuple[str, ...], **options: Any) -> Any:
        return command(select=pipeline.Selection(ops=ops, tags=tags, patterns=patterns), **options)

    return selecting


def _pairs(ctx: click.Context, param: click.Parameter, stated: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in stated:
        key, _, value = text.partition("=")
        if not key or not value:
            raise click.BadParameter(f"expected KEY=VALUE, got {text!r}")
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values")
    return pairs


def pairs(*names: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar="KEY=VALUE", callback=_pairs, help=help)


def _shard(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal()):
        raise click.BadParameter(f"expected I/N, such as 1/4, got {text!r}")
    return int(number), int(count)


def output(help: str) -> Decorator:
    return click.option("-o", "--output", required=True, type=PATH, help=help)


shard = click.option("--shard", metavar="I/N", callback=_shard, help="Only the I-th of N balanced parts, from 1.")
force = click.option("--force", is_flag=True, help="Replace a file that holds other cases, and drop them.")
compress = click.option("--compress", is_flag=True, help="Write with shuffle and gzip, which stock HDF5 reads.")
ray = click.option("--ray", metavar="ADDRESS", help="Spread the cases over this Ray cluster.")
