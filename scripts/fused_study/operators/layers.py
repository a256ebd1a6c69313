"""MLPs, convolutions and look-ups."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.ops import Input, Normal, Uniform
from scripts.fused_study.fused import Fused
from scripts.fused_study.operators.formulas import sigmoid

INNER, GELU = 88, math.sqrt(2 / math.pi)


class SwigluMlp(Fused):
    name = "swiglu_mlp"

    def inputs(self):
        up, down = self.weight(self.width, INNER), self.weight(INNER, self.width)
        return {"x": self.data(self.rows, self.width), "gate": up, "up": up, "down": down}

    def in_numpy(self, x, gate, up, down):
        g = x @ gate
        return (g * sigmoid(g) * (x @ up)) @ down

    def in_torch(self, x, gate, up, down):
        g = x @ gate
        return (g * torch.sigmoid(g) * (x @ up)) @ down

    def native(self, x, gate, up, down):
        return F.linear(F.silu(F.linear(x, gate.T)) * F.linear(x, up.T), down.T)

    def tiled(self, m, x, gate, up, down):
        g, u = (m.dot(x, w) for w in ((up, gate) if m.fault("halves swapped") else (gate, up)))
        return m.dot(g * u / (1 + (-g * (1.702 if m.fault("GELU for SiLU") else 1)).exp()), down)


class GeluMlp(Fused):
    name = "gelu_mlp"

    def inputs(self):
        up, down = self.weight(self.width, INNER), self.weight(INNER, self.width)
        return {"x": self.data(self.rows, self.width), "up": up, "bias": self.data(INNER), "down": down}

    def in_numpy(self, x, up, bias, down):
        h = x @ up + bias
        return x + 0.5 * h * (1 + np.tanh(GELU * (h + 0.044715 * h**3))) @ down

    def in_torch(self, x, up, bias, down):
        h = x @ up + bias
        return x + 0.5 * h * (1 + torch.tanh(GELU * (h + 0.044715 * h**3))) @ down

    def native(self, x, up, bias, down):
        return torch.addmm(x, F.gelu(F.linear(x, up.T, bias), approximate="tanh"), down)

    def tiled(self, m, x, up, bias, down):
        h = m.dot(x, up) + bias * (2 if m.fault("bias added by both halves of a split sum") else 1)
        inner = 1.702 * h if m.fault("quick GELU") else 2 * GELU * h * (1 + 0.044715 * h * h)
        return m.dot(F.gelu(h) if m.fault("GELU by erf") else h * inner.sigmoid(), down) + x


class ConvReluPool(Fused):
    name = "conv_relu_pool"

    def inputs(self):
        weight = Input((10, 7, 3, 3), self.dtype, Normal(0, 0.125))
        return {"x": self.data(2, 7, 2 * (self.rows // 2), 14), "weight": weight, "bias": self.data(10)}

    def in_numpy(self, x, weight, bias):
        windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))
        y = np.maximum(np.einsum("nchwij,ocij->nohw", windows, weight) + bias[:, None, None], 0)
        return y.reshape(2, 10, -1, 2, 7, 2).max(axis=(3, 5))

    def in_torch(self, x, weight, bias):
        y = weight.flatten(1) @ F.unfold(x, 3, padding=1) + bias[:, None]
        return y.relu().view(2, 10, -1, 2, 7, 2).amax((3, 5))

    def native(self, x, weight, bias):
        return F.max_pool2d(F.relu(F.conv2d(x, weight, bias, padding=1)), 2)

    def tiled(self, m, x, weight, bias):
        x = F.pad(x, (1, 1, 1, 1), "circular" if m.fault("edge reads the far side") else "constant")
        weight = weight.mT if m.fault("window transposed") else weight
        y = m.dot(weight.flatten(1), F.unfold(x, 3)).view(2, 10, -1, 2, 7, 2).amax((3, 5))
        return y.relu() + bias[:, None, None] if m.fault("bias after ReLU") else (y + bias[:, None, None]).relu()


class EmbeddingBag(Fused):
    name = "embedding_bag"

    def inputs(self):
        ids = Input((self.rows, 27), "int64", Uniform(0, 49))
        return {"table": self.data(50, self.width), "ids": ids, "weights": self.gain(self.rows, 27)}

    def in_numpy(self, table, ids, weights):
        return (np.take(table, ids, axis=0) * weights[..., np.newaxis]).sum(axis=1)

    def in_torch(self, table, ids, weights):
        return (F.embedding(ids, table) * weights.unsqueeze(-1)).sum(1)

    def tiled(self, m, table, ids, weights):
        counts = weights.new_zeros(self.rows, 50)
        if m.fault("a repeated id counts once"):
            return counts.scatter_(1, ids, weights) @ table
        return m.sum((table[ids] * weights[..., None]).mT)[..., 0]


class LoraLinear(Fused):
    name = "lora_linear"
    held_out = True

    def inputs(self):
        low_rank = {"a": self.weight(self.width, 8), "b": self.weight(8, INNER)}
        return {"x": self.data(self.rows, self.width), "weight": self.weight(self.width, INNER), **low_rank}

    def in_numpy(self, x, weight, a, b):
        y = np.matmul(x, weight)
        y += 0.25 * np.tensordot(x.dot(a), b, axes=1)
        return y

    def in_torch(self, x, weight, a, b):
        return (x @ weight).add_(x @ a @ b, alpha=0.25)

    def native(self, x, weight, a, b):
        return torch.addmm(F.linear(x, weight.T), x @ a, b, alpha=0.25)

    def tiled(self, m, x, weight, a, b):
        rank = 7 if m.fault("last rank lost") else 8
        low = m.dot(x, a) * (8**-0.5 if m.fault("scaled by the rank's root") else 0.25)
        return m.dot(torch.cat([x, low[:, :rank]], 1), torch.cat([weight, b[:rank]]))


class BilinearUpsample(Fused):
    name = "bilinear_upsample"
    held_out = True

    def inputs(self):
        return {"x": self.data(2, 3, self.rows, 11)}

    def in_numpy(self, x):
        for axis in (2, 3):
            size = x.shape[axis]
            at = np.clip(np.arange(2 * size) / 2 - 0.25, 0, size - 1)
            low, part = at.astype(int), (at % 1).reshape([-1] + [1] * (3 - axis))
            x = x.take(low, axis) * (1 - part) + x.take(np.minimum(low + 1, size - 1), axis) * part
        return x

    def in_torch(self, x):
        for _ in range(2):
            before, after = torch.cat([x[..., :1], x[..., :-1]], -1), torch.cat([x[..., 1:], x[..., -1:]], -1)
            x = torch.stack([0.75 * x + 0.25 * before, 0.75 * x + 0.25 * after], -1).flatten(-2).mT
        return x

    def native(self, x):
        return F.interpolate(x, scale_factor=2, mode="bilinear")

    def tiled(self, m, x):
        def weights(size):
            at = torch.arange(2 * size, device=x.device)
            at = at * (size - 1) / (2 * size - 1) if m.fault("corners aligned") else at / 2 - 0.25
            at = at if m.fault("edge not clamped") else at.clamp(0, size - 1)
            return (1 - (at - torch.arange(size, device=x.device)[:, None]).abs()).relu()

        return m.dot(weights(self.rows).T, m.dot(x, weights(11)))
