#!/usr/bin/env python3
"""Time each command and operator beside the best alternative, and print ratios and peak memory as Markdown.

Needs about 12 GB of memory and 15 GB of disk at full size. See docs/speed.md.
"""

import compileall
import tempfile
from pathlib import Path

import click
from benchmarks import comparing, generating, growth, many_cases, own
from benchmarks.bench import Bench

import pipeline

PARTS = {
    "gen": own.generating,
    "exec": own.executing,
    "run": own.running,
    "calls": own.calling,
    "compare": comparing.elementwise,
    "tiny": many_cases.tiny_cases,
    "many": many_cases.very_many,
    "growth": growth.tenfold,
    "start": many_cases.start_up,
    "topk": comparing.top_k,
    "random": generating.random_inputs,
    "library": generating.operators,
    "reuse": generating.reuse,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--odd", is_flag=True, help="Shapes of the same size that are no powers of two.")
@click.option("--shrink", default=1, help="Divide the sizes by about this much.")
@click.option("--runs", default=2, help="Keep the best of this many runs.")
@click.option(
    "--vendor-topk", type=click.Path(exists=True, resolve_path=True), help="ops-transformer's result_compare_method.py."
)
@click.option("--folder", type=click.Path(exists=True), help="Where to put the files; default: the temporary folder.")
def main(
    parts: tuple[str, ...], folder: str | None, odd: bool, shrink: int, runs: int, vendor_topk: str | None
) -> None:
    # As installing does, so that no run is timed compiling.
    compileall.compile_dir(Path(pipeline.__file__).parent, quiet=1)
    print("| Work | s | CPU s | MB | Baseline | s | CPU s | MB | Speed-up |\n|---|--:|--:|--:|---|--:|--:|--:|--:|")
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            PARTS[part](Bench(Path(scratch), odd=odd, shrink=shrink, runs=runs, vendor_topk=vendor_topk))


if __name__ == "__main__":
    main()
