"""Operators whose one kernel is right unless it is given the name of a bug."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from pipeline.ops import DType, Input, Normal, Operator, Uniform
from pipeline.sources.ranges import Choice, Range, Span

T = torch.Tensor
FLOATS = Choice(("float32", "float16", "bfloat16"))


@dataclass(frozen=True, kw_only=True)
class Planted(Operator):
    """The defaults are the mild case."""

    dtype: DType
    rows: int = 32
    width: int = 256

    bugs: ClassVar[tuple[str, ...]]
    held_out: ClassVar[tuple[str, ...]] = ()  # more bugs, which were not run while stress and explore were written
    spans: ClassVar[dict[str, Span]] = {"rows": Range(1, 100), "width": Range(1, 8192), "dtype": FLOATS}

    def inputs(self) -> dict[str, Input]:
        return {"x": self.matrix()}

    def matrix(self) -> Input:
        return Input((self.rows, self.width), self.dtype)

    def run(self, bug: str, kept: dict[Any, T], **inputs: T) -> T:
        """`kept` lasts as long as the process would."""
        raise NotImplementedError


def dense(x: T, offset: int | None = None) -> T:
    """What a kernel sees that takes only the address and the shape."""
    return x.as_strided(x.shape, torch.empty(x.shape).stride(), offset)


def padded(x: T, multiple: int) -> T:
    return torch.nn.functional.pad(x, (0, -x.shape[-1] % multiple))


class Softmax(Planted):
    name = "softmax"
    bugs = ("no maximum", "maximum starts from 0", "tail padded with 0", "last core's rows", "row pitch")
    held_out = ("no rescale after the first tile", "logits clamped")

    def reference(self, x: Any) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def run(self, bug: str, kept: dict[Any, T], x: T) -> T:
        wide = (
            x.as_strided(x.shape, (self.width, x.stride(1))) if bug == "row pitch" and x.stride(1) == 1 else x
        ).float()
        wide = padded(wide, 8) if bug == "tail padded with 0" else wide
        wide = wide.clamp(-80, 80) if bug == "logits clamped" else wide
        top = wide.amax(-1, keepdim=True)
        top = {"no maximum": 0 * top, "maximum starts from 0": top.clamp_min(0)}.get(bug, top)
        total = (wide - top).exp().sum(-1, keepdim=True)
        if bug == "no rescale after the first tile":
            total = sum(
                (tile - tile.amax(-1, keepdim=True)).exp().sum(-1, keepdim=True) for tile in wide.split(4096, -1)
            )
        out = ((wide - top).exp() / total)[:, : self.width]
        if bug == "last core's rows" and self.rows > 40:
            out[self.rows // 40 * 40 :] = 0
        return out.to(x.dtype)


class LayerNorm(Planted):
    name = "layer_norm"
    bugs = ("one-pass variance", "no epsilon", "mean over the padded width")
    held_out = ("epsilon outside the root", "last axis taken as dense", "padding enters the variance")

    def reference(self, x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)

    def run(self, bug: str, kept: dict[Any, T], x: T) -> T:
        wide = (x.as_strided(x.shape, (x.stride(0), 1)) if bug == "last axis taken as dense" else x).float()
        mean = (padded(wide, 16) if bug == "mean over the padded width" else wide).mean(-1, keepdim=True)
        squares = ((padded(wide, 8) if bug == "padding enters the variance" else wide) - mean).square()
        variance = squares.sum(-1, keepdim=True) / self.width
        if bug == "one-pass variance":
            variance = (wide.square().mean(-1, keepdim=True) - mean * mean).clamp_min(0)
        spreads = {"no epsilon": variance.sqrt(), "epsilon outside the root": variance.sqrt() + 1e-6}
        return ((wide - mean) / spreads.get(bug, (variance + 1e-6).sqrt())).to(x.dtype)


class RmsNorm(Planted):
    name = "rms_norm"
    precision = "fused"  # an eager kernel may hold the sum in 16 bits
    bugs = ("sum of squares in float16", "epsilon ten times too small", "gain cached by shape")
    held_out = ("first tile's gain for every tile", "two rows at a time")

    def inputs(self) -> dict[str, Input]:
        return {"x": self.matrix(), "gain": Input((self.width,), self.dtype, Normal(1, 0.1))}

    def reference(self, x: Any, gain: Any) -> Any:
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain

    def run(self, bug: str, kept: dict[Any, T], x: T, gain: T) -> T:
        total = x.float().square().sum(-1, keepdim=True)
        total = total.half().float() if bug == "sum of squares in float16" and x.dtype is torch.half else total
        gain = kept.setdefault(gain.shape, gain.clone()) if bug == "gain cached by shape" else gain
        gain = gain[torch.arange(self.width) % 2048] if bug == "first tile's gain for every tile" else gain
        out = x * (total / self.width + (1e-7 if bug == "epsilon ten times too small" else 1e-6)).rsqrt() * gain
        if bug == "two rows at a time" and self.rows % 2 and self.width <= 128:  # short rows are merged
            out[-1] = 0
        return out.to(x.dtype)


class GeGlu(Planted):
    name = "geglu"
    bugs = ("tanh through exp", "strides ignored", "tail under 32 bytes lost")
    held_out = ("storage offset ignored", "repeat count in 8 bits")

    def inputs(self) -> dict[str, Input]:
        return {"up": self.matrix(), "gate": self.matrix()}

    def reference(self, up: Any, gate: Any) -> Any:
        return up * 0.5 * gate * (1 + np.tanh(0.7978845608028654 * (gate + 0.044715 * gate**3)))

    def run(self, bug: str, kept: dict[Any, T], up: T, gate: T) -> T:
        seen = {"strides ignored": dense(gate), "storage offset ignored": gate.as_strided(gate.shape, gate.stride(), 0)}
        wide = seen.get(bug, gate).float()
        inner = 0.7978845608028654 * (wide + 0.044715 * wide**3)
        tanh = ((2 * inner).exp() - 1) / ((2 * inner).exp() + 1) if bug == "tanh through exp" else inner.tanh()
        out = (up * 0.5 * wide * (1 + tanh)).to(up.dtype).contiguous()
        if bug == "tail under 32 bytes lost":
            out.view(-1)[out.numel() - out.numel() % (32 // up.element_size()) :] = 0
        if bug == "repeat count in 8 bits":
            out[:, 255 * 16 :] = 0
        return out


class Softplus(Planted):
    name = "softplus"
    bugs = ("no threshold",)
    held_out = ("sigmoid as exp over 1 + exp",)

    def reference(self, x: Any) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))) + x / (1 + np.exp(-x))

    def run(self, bug: str, kept: dict[Any, T], x: T) -> T:
        wide = x.float()
        soft = wide.exp().log1p() if bug == "no threshold" else torch.nn.functional.softplus(wide)
        sigmoid = wide.exp() / (1 + wide.exp()) if bug == "sigmoid as exp over 1 + exp" else wide.sigmoid()
        return (soft + wide * sigmoid).to(x.dtype)


class ScaleRows(Planted):
    name = "scale_rows"
    bugs = ("row of zeros", "maximum misses the tail")
    held_out = ("floor on the scale too high",)

    def reference(self, x: Any) -> Any:
        return x / np.maximum(np.abs(x).max(-1, keepdims=True), 1e-12)

    def run(self, bug: str, kept: dict[Any, T], x: T) -> T:
        seen = x[:, : max(self.width // 64 * 64, min(self.width, 64))] if bug == "maximum misses the tail" else x
        floor = {"row of zeros": 0, "floor on the scale too high": 1e-4}.get(bug, 1e-12)
        return (x / seen.float().abs().amax(-1, keepdim=True).clamp_min(floor)).to(x.dtype)


class MinMax(Planted):
    name = "min_max"
    bugs = ()
    held_out = ("range of 0", "minimum starts from 0")

    def reference(self, x: Any) -> Any:
        low = x.min(-1, keepdims=True)
        return (x - low) / np.maximum(x.max(-1, keepdims=True) - low, 1e-12)

    def run(self, bug: str, kept: dict[Any, T], x: T) -> T:
        low, high = x.float().aminmax(dim=-1, keepdim=True)
        low = low.clamp_max(0) if bug == "minimum starts from 0" else low
        return ((x - low) / (high - low).clamp_min(0 if bug == "range of 0" else 1e-12)).to(x.dtype)


class ReluGrad(Planted):
    name = "relu_grad"
    bugs = ("subnormals flushed", "stride 0 taken as dense")
    held_out = ("0 counts as positive",)

    def inputs(self) -> dict[str, Input]:
        return {"x": self.matrix(), "grad": self.matrix()}

    def reference(self, x: Any, grad: Any) -> Any:
        return np.where(x > 0, grad, 0)

    def run(self, bug: str, kept: dict[Any, T], x: T, grad: T) -> T:
        grad = dense(grad) if bug == "stride 0 taken as dense" and not grad.stride(0) else grad
        least = {"subnormals flushed": torch.finfo(torch.float32).tiny, "0 counts as positive": 0}.get(bug)
        return torch.where(x > 0 if least is None else x.float() >= least, grad, 0)


class Argmax(Planted):
    name = "argmax"
    bugs = ("best starts from 0", "index held in float16")
    held_out = ("a later tile wins ties",)
    spans: ClassVar = Planted.spans | {"dtype": Choice(("float32",))}

    def reference(self, x: Any) -> Any:
        return x.argmax(-1)

    def run(self, bug: str, kept: dict[Any, T], x: T) -> T:
        best = self.width - 1 - x.flip(-1).argmax(-1) if bug == "a later tile wins ties" else x.argmax(-1)
        best = best * (x.amax(-1) > 0) if bug == "best starts from 0" else best
        return best.half().long() if bug == "index held in float16" else best


class Attention(Planted):
    name = "attention"
    bugs = ("row with no key", "leading tile all masked", "no maximum")
    held_out = ("mask as -10000", "whole tiles skip the mask's tail")
    spans: ClassVar = Planted.spans | {"width": Range(1, 1024)}

    def inputs(self) -> dict[str, Input]:
        keys = Input((self.width, 32), self.dtype)
        return {
            "q": Input((self.rows, 32), self.dtype),
            "k": keys,
            "v": keys,
            "mask": Input((self.rows, self.width), "bool"),
        }

    def reference(self, q: Any, k: Any, v: Any, mask: Any) -> Any:
        scores = np.where(mask, q @ k.T / 32**0.5, -1e30)
        powers = np.exp(scores - scores.max(-1, keepdims=True)) * mask
        return powers @ v / np.maximum(powers.sum(-1, keepdims=True), 1e-30)

    def run(self, bug: str, kept: dict[Any, T], q: T, k: T, v: T, mask: T) -> T:
        scores = q.float() @ k.float().T / 32**0.5
        if bug == "whole tiles skip the mask's tail":
            mask = mask | (torch.arange(self.width) >= self.width // 32 * 32)
        scores = scores - 1e4 * ~mask if bug == "mask as -10000" else scores.masked_fill(~mask, -torch.inf)
        top, total, out = torch.full((self.rows, 1), -torch.inf), torch.zeros(self.rows, 1), torch.zeros(self.rows, 32)
        for tile, values in zip(scores.split(64, -1), v.float().split(64), strict=True):
            new = torch.maximum(top, tile.amax(-1, keepdim=True))
            safe = new if bug == "leading tile all masked" else new.nan_to_num(neginf=0)
            safe, before = (torch.zeros_like(new),) * 2 if bug == "no maximum" else (safe, top)
            powers, shrink = (tile - safe).exp(), (before - safe).exp()
            top, total, out = new, total * shrink + powers.sum(-1, keepdim=True), out * shrink + powers @ values
        out = out / total
        return (out if bug == "row with no key" else torch.where(mask.any(-1, keepdim=True), out, 0)).to(q.dtype)


class PagedMean(Planted):
    """The mean of each sequence's tokens, which lie in blocks of 16 that a table names."""

    name = "paged_mean"
    rows: int = 4
    width: int = 64  # the most tokens
    bugs = ("padding times 0", "empty sequence")
    held_out = ("full last block dropped", "table cached by shape")
    spans: ClassVar = {"rows": Range(1, 12), "width": Range(16, 256, 16), "dtype": FLOATS}

    def inputs(self) -> dict[str, Input]:
        blocks = self.rows * self.width // 16
        return {
            "cache": Input((blocks + 2, 16, 8), self.dtype),
            "table": Input((self.rows, self.width // 16), "int32", Uniform(0, blocks + 1)),
            "lengths": Input((self.rows,), "int32", Uniform(0, self.width)),
        }

    def reference(self, cache: Any, table: Any, lengths: Any) -> Any:
        tokens = [cache[blocks].reshape(-1, 8)[:length] for blocks, length in zip(table, lengths, strict=True)]
        return np.stack([each.sum(0) / max(len(each), 1) for each in tokens])

    def run(self, bug: str, kept: dict[Any, T], cache: T, table: T, lengths: T) -> T:
        table = kept.setdefault(table.shape, table.clone()) if bug == "table cached by shape" else table
        tokens, counts = cache[table.long()].flatten(1, 2).float(), lengths[:, None]
        used = counts - 16 * (counts % 16 == 0) if bug == "full last block dropped" else counts
        valid = (torch.arange(self.width) < used)[..., None]
        total = (tokens * valid if bug == "padding times 0" else torch.where(valid, tokens, 0)).sum(1)
        return (total / counts.clamp_min(0 if bug == "empty sequence" else 1)).to(cache.dtype)


class Embedding(Planted):
    name = "embedding"
    width: int = 1000  # the vocabulary
    bugs = ("index 0 taken as padding", "last index out of range")
    held_out = ("indices taken as dense",)

    def inputs(self) -> dict[str, Input]:
        return {
            "table": Input((self.width, 16), self.dtype),
            "index": Input((self.rows,), "int32", Uniform(0, self.width - 1)),
        }

    def reference(self, table: Any, index: Any) -> Any:
        return table[index]

    def run(self, bug: str, kept: dict[Any, T], table: T, index: T) -> T:
        index = (dense(index) if bug == "indices taken as dense" else index).long()
        valid = {"index 0 taken as padding": index > 0, "last index out of range": index < self.width - 1}
        return table[index] * valid.get(bug, index >= 0)[:, None]


class IndexAdd(Embedding):
    name = "index_add"
    width: int = 8000
    bugs = ("updates overwrite each other",)
    held_out = ("at most 8 updates to a row",)

    def inputs(self) -> dict[str, Input]:
        return {"updates": Input((self.rows, 16), self.dtype), **super().inputs()}

    def reference(self, table: Any, index: Any, updates: Any) -> Any:
        np.add.at(table, index, updates)
        return table

    def run(self, bug: str, kept: dict[Any, T], table: T, index: T, updates: T) -> T:
        out, index, added = table.float().clone(), index.long(), updates.float()
        if bug == "updates overwrite each other":
            out[index] = out[index] + added
            return out.to(table.dtype)
        if bug == "at most 8 updates to a row":
            added = added * ((index[:, None] == index).tril().sum(1, keepdim=True) <= 8)
        return out.index_add(0, index, added).to(table.dtype)


class Int8Matmul(Planted):
    name = "int8_matmul"
    bugs = ("tail of k lost",)
    held_out = ("pairs summed in 16 bits", "weight taken as row-major")
    spans: ClassVar = Planted.spans | {"width": Range(1, 2048), "dtype": Choice(("int8",))}

    def inputs(self) -> dict[str, Input]:
        return {
            "a": Input((self.rows, self.width), "int8", Uniform(-128, 127)),
            "b": Input((self.width, 16), "int8", Uniform(-128, 127)),
        }

    def reference(self, a: Any, b: Any) -> Any:
        return a.astype(np.int32) @ b.astype(np.int32)

    def run(self, bug: str, kept: dict[Any, T], a: T, b: T) -> T:
        b = dense(b) if bug == "weight taken as row-major" and b.stride(0) == 1 else b
        products = a.int()[:, None] * b.int().T
        products = products[..., : self.width // 32 * 32] if bug == "tail of k lost" else products
        if bug == "pairs summed in 16 bits":
            products = padded(products, 2).unflatten(-1, (-1, 2)).sum(-1).clamp(-32768, 32767)
        return products.sum(-1).int()


OPERATORS: list[type[Planted]] = [
    *(Softmax, LayerNorm, RmsNorm, GeGlu, Softplus, ScaleRows, MinMax, ReluGrad, Argmax),
    *(Attention, PagedMean, Embedding, IndexAdd, Int8Matmul),
]
