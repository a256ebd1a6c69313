"""Kinds of attention, and its gradient. Tensors are `[heads, tokens, DIM]`."""

import numpy as np
import torch
import torch.nn.functional as F

from pipeline.ops import Input, Normal
from scripts.fused_study.fused import Fused
from scripts.fused_study.machine import tiles
from scripts.fused_study.operators.formulas import softmax

HEADS, DIM = 4, 48
SCALE = DIM**-0.5


def flash(m, q, k, v, adjust):
    """Online softmax over tiles of keys. `adjust` gets a tile's scores and its keys' distances behind each query."""
    distance = _distances(q, k)
    peak, total, out = torch.full_like(q[..., :1], -1e30), torch.zeros_like(q[..., :1]), torch.zeros_like(q)
    scale = 64**-0.5 if m.fault("scale of the padded head size") else SCALE
    for tile in tiles(k.shape[-2])[: -1 if m.fault("last tile of keys lost") else None]:
        scores = adjust(m.dot(q, k[:, tile].mT) * scale, distance[:, tile])
        higher = torch.maximum(peak, scores.amax(-1, keepdim=True))
        powers, kept = (scores - higher).exp(), (peak - higher).exp()
        out = out * (1 if m.fault("output not rescaled to a new maximum") else kept) + m.dot(powers, v[:, tile])
        peak, total = higher, total * kept + powers.sum(-1, keepdim=True)
    return out / total, (peak + total.log())[..., 0]


def _distances(q, k):
    """The last query sits on the last key."""
    keys = torch.arange(k.shape[-2], device=q.device)
    return keys[-q.shape[-2] :, None] - keys


class Attention(Fused):
    def inputs(self):
        keys = (HEADS, self.width, DIM)
        return {"q": self.data(HEADS, self.rows, DIM), "k": self.unit(*keys), "v": self.data(*keys)}

    def distances(self):
        return np.arange(self.width - self.rows, self.width)[:, None] - np.arange(self.width)


class CausalGroupedAttention(Attention):
    name = "causal_grouped_attention"

    def inputs(self):
        return super().inputs() | {"k": self.data(2, self.width, DIM), "v": self.data(2, self.width, DIM)}

    def in_numpy(self, q, k, v):
        scores = np.einsum("hqd,hkd->hqk", q, np.repeat(k, 2, axis=0)) / np.sqrt(DIM)
        return softmax(np.where(self.distances() >= 0, scores, -np.inf)) @ np.repeat(v, 2, axis=0)

    def in_torch(self, q, k, v):
        scores = q @ k.repeat_interleave(2, 0).mT * SCALE
        return scores.masked_fill(_distances(q, k) < 0, -torch.inf).softmax(-1) @ v.repeat_interleave(2, 0)

    def native(self, q, k, v):
        k, v = k.repeat_interleave(2, 0), v.repeat_interleave(2, 0)
        return F.scaled_dot_product_attention(q[None], k[None], v[None], _distances(q, k) >= 0)[0]

    def tiled(self, m, q, k, v):
        heads = [0, 1, 0, 1] if m.fault("heads grouped by remainder") else [0, 0, 1, 1]
        nearest = -1 if m.fault("one future key visible") else 1 if m.fault("own key hidden") else 0
        return flash(m, q, k[heads], v[heads], lambda scores, back: scores.masked_fill(back < nearest, -torch.inf))[0]


class CappedWindowAttention(Attention):
    name = "capped_window_attention"

    def in_numpy(self, q, k, v):
        scores, back = 30 * np.tanh(q @ k.swapaxes(1, 2) * SCALE / 30), self.distances()
        scores[:, (back < 0) | (back >= 40)] = -np.inf
        return softmax(scores) @ v

    def in_torch(self, q, k, v):
        scores, back = 30 * torch.tanh(q @ k.mT * SCALE / 30), _distances(q, k)
        return torch.where((back >= 0) & (back < 40), scores, torch.finfo(q.dtype).min).softmax(-1) @ v

    def tiled(self, m, q, k, v):
        window = 41 if m.fault("window one too long") else 40

        def adjust(scores, back):
            capped = scores if m.fault("no cap") else 30 * (2 * torch.sigmoid(scores / 15) - 1)
            return capped.masked_fill((back < 0) | (back >= window), -torch.inf)

        return flash(m, q, k, v, adjust)[0]


class AlibiAttention(Attention):
    name = "alibi_attention"

    def output_dtypes(self):
        return {"out": self.dtype, "lse": "float32"}

    def in_numpy(self, q, k, v):
        slopes = 4.0 ** -np.arange(1, HEADS + 1)
        scores = q @ k.transpose(0, 2, 1) * SCALE - slopes[:, None, None] * np.abs(self.distances())
        peak = scores.max(-1)
        lse = peak + np.log(np.exp(scores - peak[..., None]).sum(-1))
        return np.exp(scores - lse[..., None]) @ v, lse

    def in_torch(self, q, k, v):
        slopes = q.new_tensor([4.0**-head for head in range(1, HEADS + 1)])
        scores = torch.einsum("hqd,hkd->hqk", q, k) * SCALE - slopes[:, None, None] * _distances(q, k).abs()
        return scores.softmax(-1) @ v, scores.logsumexp(-1)

    def tiled(self, m, q, k, v):
        slopes = 4.0 ** -(torch.arange(HEADS, device=q.device) + (not m.fault("slopes counted from 0")))[:, None, None]
        out, lse = flash(m, q, k, v, lambda s, back: s - slopes * (back if m.fault("signed distance") else back.abs()))
        return out, lse * 1.442695 if m.fault("lse in base 2") else lse


class AttentionGradient(Attention):
    name = "attention_gradient"

    def inputs(self):
        return super().inputs() | {"dy": self.unit(HEADS, self.rows, DIM)}

    def in_numpy(self, q, k, v, dy):
        p = softmax(q @ k.swapaxes(1, 2) * SCALE)
        dp = dy @ v.swapaxes(1, 2)
        ds = p * (dp - (dp * p).sum(-1, keepdims=True)) * SCALE
        return ds @ k, ds.swapaxes(1, 2) @ q, p.swapaxes(1, 2) @ dy

    def in_torch(self, q, k, v, dy):
        q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
        with torch.enable_grad():
            return torch.autograd.grad((q @ k.mT * SCALE).softmax(-1) @ v, (q, k, v), dy)

    def native(self, q, k, v, dy):
        q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
        with torch.enable_grad():
            return torch.autograd.grad(F.scaled_dot_product_attention(q[None], k[None], v[None])[0], (q, k, v), dy)

    def tiled(self, m, q, k, v, dy):
        out, lse = flash(self.machine(), q, k, v, lambda scores, back: scores)
        p = (m.dot(q, k.mT) * SCALE - lse[..., None]).exp()
        delta = 0 if m.fault("row term left out") else m.sum(dy * out)
        ds = p * (m.dot(dy, v.mT) - delta)
        return m.dot(ds, k) * SCALE, m.dot(ds.mT, q) * (1 if m.fault("dk unscaled") else SCALE), m.dot(p.mT, dy)


class LinearAttention(Attention):
    name = "linear_attention"
    held_out = True

    def in_numpy(self, q, k, v):
        q, k = (np.where(x > 0, x + 1, np.exp(np.minimum(x, 0))) for x in (q, k))
        state = np.einsum("hkd,hke->hde", k, v) / self.width
        return q @ state / (q @ k.mean(1)[..., None] + 1e-6)

    def in_torch(self, q, k, v):
        q, k = F.elu(q) + 1, F.elu(k) + 1
        return q @ (k.mT @ v / self.width) / (q @ k.mean(1)[..., None] + 1e-6)

    def tiled(self, m, q, k, v):
        q, k = (x.relu() + (1 if m.fault("relu for elu") else x.clamp(max=0).exp()) for x in (q, k))
        return m.dot(q, m.dot(k.mT, v) / self.width) / (m.dot(q, m.mean(k.mT)) + 1e-6)


class MergeAttentionStates(Fused):
    name = "merge_attention_states"
    held_out = True

    def inputs(self):
        return {"parts": self.data(5, self.rows, self.width), "lse": Input((5, self.rows), "float32", Normal(8, 2))}

    def output_dtypes(self):
        return {"out": self.dtype, "total": "float32"}

    def in_numpy(self, parts, lse):
        total = np.logaddexp.reduce(lse, axis=0)
        return (parts * np.exp(lse - total)[..., None]).sum(0), total

    def in_torch(self, parts, lse):
        return (parts * lse.softmax(0).to(parts.dtype)[..., None]).sum(0), lse.logsumexp(0)

    def tiled(self, m, parts, lse):
        out, total = parts[0], lse[0]
        for part in range(1, 4 if m.fault("last part lost") else 5):
            gap = lse[part] - total
            out = torch.lerp(out, parts[part], torch.sigmoid(gap * (0.6931 if m.fault("base 2") else 1))[:, None])
            total = torch.maximum(total, lse[part]) + (0 if m.fault("maximum for sum") else (-gap.abs()).exp().log1p())
        return out, total
