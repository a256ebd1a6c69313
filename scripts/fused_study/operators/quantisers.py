"""Quantisers, and products of quantised operands."""

import numpy as np
import torch

from pipeline.ops import Input, Uniform
from scripts.fused_study.fused import Fused


def quantised(m, x):
    """Symmetric int8 by rows; with each row's step."""
    peak = (x if m.fault("maximum without abs") else x.abs()).amax(-1, keepdim=True)
    steps = x * ((128 if m.fault("128 levels") else 127) / peak)
    whole = steps.trunc() if m.fault("truncation") else steps.floor() if m.fault("floor") else steps.round()
    return whole.clamp(-128, 127), peak * (1 / 127)


class SmoothQuant(Fused):
    name = "smooth_quant"
    quantises = True

    def inputs(self):
        return {"x": self.data(self.rows, self.width), "smooth": self.gain(self.width)}

    def output_dtypes(self):
        return {"y": "int8", "step": "float32"}

    def in_numpy(self, x, smooth):
        step = np.abs(x * smooth).max(axis=1) / 127
        return np.clip(np.rint(x * smooth / step[:, None]), -128, 127), step

    def in_torch(self, x, smooth):
        step = (x * smooth).abs().max(1).values / 127
        return (x * smooth / step[:, None]).round().clamp(-128, 127).to(torch.int8), step

    def tiled(self, m, x, smooth):
        whole, step = quantised(m, x / smooth if m.fault("divided by the smoothing") else x * smooth)
        return whole, step[:, 0]


class W8A8(Fused):
    name = "w8a8_linear"

    def inputs(self):
        weight, steps = (
            Input((self.width, 40), "int8", Uniform(-127, 127)),
            Input((40,), "float32", Uniform(1e-3, 1e-2)),
        )
        return {"x": self.data(self.rows, self.width), "weight": weight, "steps": steps}

    def in_numpy(self, x, weight, steps):
        step = np.max(np.abs(x), axis=1, keepdims=True) / 127
        return (np.round(x / step).astype(np.int32) @ weight.astype(np.int32)) * step * steps

    def in_torch(self, x, weight, steps):
        step = x.abs().amax(1, keepdim=True) / 127
        return torch.round(x / step) @ weight.to(x.dtype) * step * steps

    def tiled(self, m, x, weight, steps):
        whole, step = quantised(m, x)
        step = step.amax() if m.fault("one step for all rows") else step
        return m.dot(whole, weight.float()) * (step * steps)


class Int4Linear(Fused):
    name = "int4_linear"

    def inputs(self):
        packed, steps = Input((96, 40), "uint8", Uniform(0, 255)), Input((6, 1, 40), self.dtype, Uniform(0.01, 0.03))
        return {"x": self.data(self.rows, 192), "packed": packed, "steps": steps}

    def in_numpy(self, x, packed, steps):
        whole = np.stack([packed & 15, packed >> 4], axis=1).astype(np.int32) - 8
        return x @ (whole.reshape(6, 32, 40) * steps).reshape(192, 40)

    def in_torch(self, x, packed, steps):
        whole = torch.stack([packed & 15, packed >> 4], 1).to(x.dtype) - 8
        return x @ (whole.view(6, 32, 40) * steps).view(192, 40)

    def tiled(self, m, x, packed, steps):
        halves = [packed % 16, packed // 16][:: -1 if m.fault("nibbles swapped") else 1]
        whole = torch.stack(halves, 1).view(6, 32, 40).float() - (7 if m.fault("zero point of 7") else 8)
        steps = steps[[0, 1, 2, 3, 4, 4]] if m.fault("last group's step stale") else steps
        return (m.dot(x.view(-1, 6, 32).transpose(0, 1), whole) * steps).sum(0)


class BlockFloat8(Fused):
    name = "block_float8"
    quantises = True
    held_out = True

    def inputs(self):
        return {"x": self.data(self.rows, 6, 32)}

    def output_dtypes(self):
        return {"y": "float8_e4m3fn", "step": "float32"}

    def in_numpy(self, x):
        step = np.maximum(np.abs(x).max(-1, keepdims=True), 1e-4) / 448
        return np.clip(x / step, -448, 448), step

    def in_torch(self, x):
        step = x.abs().amax(-1, keepdim=True).clamp_min(1e-4) / 448
        return (x / step).clamp(-448, 448), step

    def tiled(self, m, x):
        peak = x[..., : 16 if m.fault("maximum of half a block") else 32].abs().amax(-1, keepdim=True).clamp_min(1e-4)
        top = 240 if m.fault("the other format's maximum") else 448
        y = (x * (top / peak)).clamp(-448, 448)
        return (y.view(torch.int32) & -(1 << 20)).view(torch.float32) if m.fault("truncation") else y, peak / top
