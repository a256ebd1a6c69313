"""Normalisations, and one's gradient."""

import numpy as np
import torch
import torch.nn.functional as F

from pipeline.ops import Input, Normal, Uniform
from scripts.fused_study.fused import Fused
from scripts.fused_study.operators.formulas import sigmoid

EPS = 1e-5


def inverse_root(m, mean_square):
    if m.fault("epsilon outside the root"):
        return 1 / (mean_square.sqrt() + EPS)
    return 1 / (mean_square + (0 if m.fault("no epsilon") else EPS)).sqrt()


def standardised(m, x):
    """Over the last axis; with the mean and the variance."""
    mean, count = m.mean(x), x.shape[-1]
    variance = m.mean((x if m.fault("variance about zero") else x - mean).square())
    if m.fault("variance over n - 1"):
        variance = variance * count / (count - 1)
    return (x - mean) * inverse_root(m, variance), mean, variance


class RmsNorm(Fused):
    name = "fused_rms_norm"

    def inputs(self):
        return {"x": self.data(self.rows, self.width), "gamma": self.gain(self.width)}

    def in_numpy(self, x, gamma):
        return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + EPS) * gamma

    def in_torch(self, x, gamma):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + EPS) * gamma

    def native(self, x, gamma):
        return F.rms_norm(x, gamma.shape, gamma, EPS)

    def tiled(self, m, x, gamma):
        if m.fault("first tile of gamma reused"):
            gamma = gamma[torch.arange(len(gamma)) % 64]
        return x * inverse_root(m, m.mean(x * x)) * gamma


class AddLayerNorm(Fused):
    name = "add_layer_norm"

    def inputs(self):
        residual = Input((self.rows, self.width), self.dtype, Normal(2 * self.scale, self.scale))
        x = self.data(self.rows, self.width)
        return {"x": x, "residual": residual, "gamma": self.gain(self.width), "beta": self.unit(self.width)}

    def in_numpy(self, x, residual, gamma, beta):
        h = x + residual
        return (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + EPS) * gamma + beta, h

    def in_torch(self, x, residual, gamma, beta):
        h = x + residual
        centred = h - h.mean(-1, keepdim=True)
        return centred / (centred.square().mean(-1, keepdim=True) + EPS).sqrt() * gamma + beta, h

    def native(self, x, residual, gamma, beta):
        return F.layer_norm(x + residual, gamma.shape, gamma, beta, EPS), x + residual

    def tiled(self, m, x, residual, gamma, beta):
        normal = standardised(m, x + residual)[0]
        return (normal + beta) * gamma if m.fault("bias before gain") else normal * gamma + beta, x + residual


class LayerNormGradient(Fused):
    name = "layer_norm_gradient"

    def inputs(self):
        shape = self.rows, self.width
        return {"x": self.data(*shape), "gamma": self.gain(self.width), "dy": self.data(*shape)}

    def in_numpy(self, x, gamma, dy):
        std = np.sqrt(np.var(x, axis=1, keepdims=True) + EPS)
        normal, g = (x - np.mean(x, axis=1, keepdims=True)) / std, dy * gamma
        dx = (g - g.mean(1, keepdims=True) - normal * (g * normal).mean(1, keepdims=True)) / std
        return dx, np.sum(dy * normal, axis=0)

    def in_torch(self, x, gamma, dy):
        variance, mean = torch.var_mean(x, 1, correction=0, keepdim=True)
        rstd = (variance + EPS).rsqrt()
        normal, g = (x - mean) * rstd, dy * gamma
        return rstd * (g - g.mean(1, True) - normal * (g * normal).mean(1, True)), (dy * normal).sum(0)

    def tiled(self, m, x, gamma, dy):
        normal, _, variance = standardised(m, x)
        g = dy * gamma
        shift = 0 if m.fault("mean term left out") else m.mean(g)
        slope = m.mean((dy if m.fault("gain left out of a term") else g) * normal)
        return (g - (normal * slope + shift)) * inverse_root(m, variance), m.sum((dy * normal).T)[:, 0]


class CosineSimilarity(Fused):
    name = "cosine_similarity"

    def inputs(self):
        return {"a": self.data(self.rows, self.width), "b": self.data(23, self.width)}

    def in_numpy(self, a, b):
        return np.dot(a, b.T) / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))

    def in_torch(self, a, b):
        return (a / a.norm(dim=1, keepdim=True)) @ (b / b.norm(dim=1, keepdim=True)).T

    def native(self, a, b):
        return F.cosine_similarity(a[:, None], b[None], dim=-1)

    def tiled(self, m, a, b):
        lengths = m.sum(b * b).T
        return m.dot(a, b.T) * (m.sum(a * a) * (lengths.roll(1) if m.fault("a neighbour's norm") else lengths)).rsqrt()


class NormedRotary(Fused):
    name = "normed_rotary"

    def inputs(self):
        table = Input((self.rows, 1, 32), self.dtype, Uniform(-1, 1))
        return {"x": self.data(self.rows, 5, 64), "gamma": self.gain(64), "cos": table, "sin": table}

    def in_numpy(self, x, gamma, cos, sin):
        a, b = np.split(x * (np.square(x).mean(-1, keepdims=True) + EPS) ** -0.5 * gamma, 2, axis=-1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)

    def in_torch(self, x, gamma, cos, sin):
        x = x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt() * gamma
        return x * cos.repeat(1, 1, 2) + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin.repeat(1, 1, 2)

    def tiled(self, m, x, gamma, cos, sin):
        x = x * gamma * inverse_root(m, m.mean(x * x))
        pairs = torch.complex(x[..., ::2], x[..., 1::2]) if m.fault("other pairing") else torch.complex(*x.chunk(2, -1))
        turn = torch.complex(cos, -sin if m.fault("turned backwards") else sin)
        turned = pairs * (turn.roll(1, 0) if m.fault("position off by one") else turn)
        return torch.cat([turned.real, turned.imag], -1)


class GroupNormSilu(Fused):
    name = "group_norm_silu"
    held_out = True

    def inputs(self):
        return {"x": self.data(2, 12, self.width), "gamma": self.gain(12), "beta": self.unit(12)}

    def in_numpy(self, x, gamma, beta):
        groups = x.reshape(2, 4, -1)
        normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.std(2, keepdims=True) ** 2 + EPS)
        y = normal.reshape(x.shape) * gamma[:, None] + beta[:, None]
        return y * sigmoid(y)

    def in_torch(self, x, gamma, beta):
        groups = x.view(2, 4, -1)
        normal = (groups - groups.mean(2, True)) * (groups.var(2, correction=0, keepdim=True) + EPS).rsqrt()
        y = normal.view_as(x) * gamma[:, None] + beta[:, None]
        return y * y.sigmoid()

    def native(self, x, gamma, beta):
        return F.silu(F.group_norm(x, 4, gamma, beta, EPS))

    def tiled(self, m, x, gamma, beta):
        normal = standardised(m, x.reshape(2, 12 if m.fault("each channel its own group") else 4, -1))[0]
        y = normal.view_as(x) * gamma[:, None] + beta[:, None]
        return y / (1 + (-y).exp())


class BatchNormTraining(Fused):
    name = "batch_norm_training"
    held_out = True

    def inputs(self):
        x = Input((self.width, self.rows), self.dtype, Normal(self.scale, self.scale))
        return {"x": x, "gamma": self.gain(self.rows), "running": self.data(self.rows)}

    def in_numpy(self, x, gamma, running):
        return gamma * (x - x.mean(0)) / np.sqrt(x.var(0) + EPS), 0.9 * running + 0.1 * x.mean(0)

    def in_torch(self, x, gamma, running):
        return gamma * (x - x.mean(0)) / (x.var(0, correction=0) + EPS).sqrt(), running.lerp(x.mean(0), 0.1)

    def native(self, x, gamma, running):
        running = running.clone()
        return F.batch_norm(x, running, torch.ones_like(running), gamma, training=True, eps=EPS), running

    def tiled(self, m, x, gamma, running):
        normal, mean, _ = standardised(m, x.T)
        return normal.T * gamma, running + (0.9 if m.fault("momentum reversed") else 0.1) * (mean[:, 0] - running)
