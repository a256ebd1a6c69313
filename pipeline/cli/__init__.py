"""The `golden` command. Commands only read options and call `pipeline`, which loads nothing until it is used."""

import atexit
import gc
import os
import signal
import sys
import threading
from typing import Any

import click

import pipeline
from pipeline.cli import (
    audit,
    compare,
    doctor,
    exchange,
    exec,
    extract,
    gen,
    merge,
    ops,
    run,
    show,
    shrink,
    streams,
    usage,
)
from pipeline.core.errors import GoldenError
from pipeline.report.paths import RefusedPath


class _Commands(click.Group):
    def main(self, *args: Any, **settings: Any) -> Any:
        with streams.harmless():
            return super().main(*args, **settings)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.obj = compare.command, tuple(args[1:])  # a misspelt command must not leave old reports either
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            ctx.obj = command, tuple(words)
            usage.require_values(command, words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return self._invoke(ctx)
        except (GoldenError, OSError, MemoryError) as error:
            streams.say((f"error: {line}" for line in (str(error) or type(error).__name__).split("\n")), err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            sys.exit(130)

    def _invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.UsageError, RefusedPath) as error:
            if ctx.obj:
                command, words = ctx.obj
                usage.abandon(
                    command, words, error.format_message() if isinstance(error, click.UsageError) else str(error)
                )
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(pipeline.__version__, prog_name="npu-golden")
def main() -> None:
    """Prove that an Ascend NPU kernel computes the right answer.

    \b
    Examples:
      golden gen suite.yaml -o golden.h5               on any x86 box
      golden exec golden.h5 -o outputs.h5              on the Ascend host
      golden compare golden.h5 outputs.h5              in CI
      golden run suite.yaml -o data --backend cpu      all three, without an NPU

    Exit status: 0 done and passed, 1 something failed, 2 the job could not be done.
    """
    # Imports and case records make many objects and little garbage. Looking for it would cost a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _interrupt_again
    # OpenBLAS's idle threads spin for 2 to this many cycles. By default they take a core for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def _interrupt_again(dropped: Any) -> None:
    """Python drops a Ctrl-C that arrives in a weak reference's callback, and h5py has one for every dataset."""
    if isinstance(dropped.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(dropped)


for _module in (gen, exec, compare, run, shrink, ops, show, audit, doctor, extract, merge):
    main.add_command(_module.command)
main.add_command(exchange.export_command)
main.add_command(exchange.import_command)
