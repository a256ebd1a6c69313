"""Kernels made from a torch formula, by changing how it ranks, rounds and scatters."""

from dataclasses import dataclass

import torch
from torch.overrides import TorchFunctionMode

RIGHT = ("as torch does", "low ties, half up", "high ties, half down", "random ties")
FAULTS = (
    "a far worse key in one row",
    "a repeated key in one row",
    "the next best key in all rows",
    "reversed order",
    "values of other keys",
    "ties against the documented order",
    "truncation",
    "one step the wrong way",
    "one write lost",
    "clashing writes averaged",
)


class Variant(TorchFunctionMode):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.random = name, torch.Generator().manual_seed(0)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        own = self.name != "as torch does" and getattr(self, "_" + function.__name__.strip("_"), None)
        return own(*args, **kwargs or {}) if own else function(*args, **kwargs or {})

    def _topk(self, x, k, dim=-1, largest=True, sorted=True):
        return self._ranked(x, k, dim, largest, stable=False, ordered=sorted)

    def _sort(self, x, dim=-1, descending=False, stable=False):
        return self._ranked(x, x.shape[dim], dim, descending, stable=stable)

    def _argsort(self, x, **options):
        return self._sort(x, **options).indices

    def _max(self, x, dim, largest=True):
        return _Ranked(*(part.squeeze(dim) for part in self._ranked(x, 1, dim, largest, stable=True)))

    def _argmax(self, x, dim):
        return self._max(x, dim).indices

    def _argmin(self, x, dim):
        return self._max(x, dim, largest=False).indices

    def _ranked(self, x, k, dim, largest, *, stable, ordered=True):
        rows = x.movedim(dim, -1)
        flat, length = rows.reshape(-1, rows.shape[-1]), rows.shape[-1]
        first = torch.arange(length)
        if self.name == ("ties against the documented order" if stable else "high ties, half down"):
            first = first.flip(0)
        elif self.name == "random ties" and not stable:
            first = torch.randperm(length, generator=self.random)
        order = first[flat[:, first].sort(descending=largest, stable=True).indices]
        ids = order[:, :k].clone()
        match self.name:
            case "a far worse key in one row":
                ids[0] = order[0].roll(1)[:k]
            case "a repeated key in one row" if k > 1:
                ids[0, 1] = ids[0, 0]
            case "the next best key in all rows" if k < length:
                ids[:, -1] = order[:, k]
            case "reversed order" if ordered:
                ids = ids.flip(1)
            case "random ties" if not ordered:
                ids = ids[:, torch.randperm(k, generator=self.random)]
        values = flat.gather(1, ids.roll(1, 1) if self.name == "values of other keys" else ids)
        return _Ranked(*(part.reshape(*rows.shape[:-1], k).movedim(-1, dim) for part in (values, ids)))

    def _round(self, x):
        match self.name:
            case "low ties, half up":
                return (x.double() * (1 + 2**-24) + 0.5).floor().to(x.dtype)
            case "high ties, half down":
                return (x.double() * (1 - 2**-24) - 0.5).ceil().to(x.dtype)
            case "truncation":
                return x.trunc()
            case "one step the wrong way":  # at the element that is nearest to half-way, away from the other neighbour
                rest = (x - x.round()).flatten()
                at = torch.where(x.flatten().abs() < 120, rest.abs(), 0).argmax()
                return x.round().flatten().index_add(0, at[None], -rest[at, None].sign()).reshape(x.shape)
        return x.round()

    def _setitem(self, table, index, src):
        self._write(table, torch.arange(table.numel()).reshape(table.shape)[index], src)

    def _scatter(self, table, dim, index, src):
        table = table.clone()
        self._write(table, torch.arange(table.numel()).reshape(table.shape).gather(dim, index), src)
        return table

    def _write(self, table, targets, src):
        src, targets = torch.as_tensor(src).expand(targets.shape).flatten(), targets.flatten()
        order = torch.arange(len(targets))
        if self.name == "high ties, half down":
            order = order.flip(0)
        elif self.name == "random ties":
            order = torch.randperm(len(targets), generator=self.random)
        elif self.name == "one write lost" and table.is_floating_point():
            order = order[targets != targets[targets.bincount()[targets].argmax()]]
        for write in order.tolist():
            table.view(-1)[targets[write]] = src[write]
        if self.name == "clashing writes averaged" and table.is_floating_point():
            table.view(-1).scatter_reduce_(0, targets, src, "mean", include_self=False)


@dataclass
class _Ranked:
    values: torch.Tensor
    indices: torch.Tensor

    def __iter__(self):
        return iter((self.values, self.indices))
