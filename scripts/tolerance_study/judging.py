"""What the studies share: reading a verdict, reading torch's results, and printing."""

from collections.abc import Iterable, Mapping

import click
import torch

from pipeline.core.dtypes import Array
from pipeline.core.results import OutputResult

Results = Mapping[str, OutputResult]


def passed(results: Results) -> bool:
    return all(result.passed for result in results.values())


def ratio(results: Results) -> float:
    """Error over limit, at the worst."""
    return max(result.tolerance_used or 0.0 for result in results.values())


def reasons(results: Results) -> str:
    failed = {name: result for name, result in results.items() if not result.passed}
    return "; ".join(
        f"{name}: {result.reason or f'{result.mismatches} of {result.elements} off'}, ratio {ratio({name: result}):.3g}"
        for name, result in failed.items()
    )


def values_of(tensor: torch.Tensor) -> Array:
    """Exactly, in a type that NumPy has."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    if tensor.is_complex():
        return tensor.to(torch.complex128).numpy().copy()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy().copy()


def share(part: int, whole: int) -> str:
    if not whole:
        return "-"
    return f"{100 * part // whole}%" if part in (0, whole) else f"{100 * part / whole:.2f}%"


def print_list(title: str, lines: Iterable[str], *, shown: bool = True) -> None:
    lines = list(lines)
    click.echo("\n  ".join([f"{title}: {len(lines)}", *(lines if shown else ())]))
