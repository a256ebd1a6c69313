"""Scans and recurrences."""

import numpy as np
import torch
import torch.nn.functional as F

from pipeline.ops import Input, Uniform
from scripts.fused_study.fused import Fused
from scripts.fused_study.machine import tiles
from scripts.fused_study.operators.formulas import sigmoid


class CausalConv(Fused):
    name = "causal_conv"

    def inputs(self):
        return {"x": self.data(self.rows, self.width), "taps": self.unit(self.rows, 4)}

    def in_numpy(self, x, taps):
        y = np.stack([np.convolve(row, own[::-1])[: self.width] for row, own in zip(x, taps, strict=True)])
        return y * sigmoid(y)

    def in_torch(self, x, taps):
        y = (F.pad(x, (3, 0)).unfold(1, 4, 1) * taps[:, None]).sum(-1)
        return y * y.sigmoid()

    def native(self, x, taps):
        return F.silu(F.conv1d(x[None], taps[:, None], padding=3, groups=self.rows)[0, :, : self.width])

    def tiled(self, m, x, taps):
        taps, y, history = taps.flip(1) if m.fault("taps reversed") else taps, torch.empty_like(x), x[:, :3] * 0
        for tile in tiles(self.width):
            window = torch.cat([history, x[:, tile]], 1)
            y[:, tile] = sum(window[:, tap : window.shape[1] - 3 + tap] * taps[:, tap, None] for tap in range(4))
            history = window[:, -3:] * (not m.fault("history lost between tiles"))
        return y / (1 + (-y).exp())


class SelectiveScan(Fused):
    name = "selective_scan"

    def inputs(self):
        steps = self.rows + 16
        rates = Input((24, 8), self.dtype, Uniform(-1, -0.02))
        gates = {"dt": self.unit(steps, 24), "a": rates, "b": self.unit(steps, 8), "c": self.unit(steps, 8)}
        return {"x": self.data(steps, 24), **gates}

    def in_numpy(self, x, dt, a, b, c):
        dt, state, y = np.log1p(np.exp(dt)), np.zeros(a.shape), np.zeros_like(x)
        for t in range(len(x)):
            state = np.exp(dt[t, :, None] * a) * state + np.outer(dt[t] * x[t], b[t])
            y[t] = state @ c[t]
        return y

    def in_torch(self, x, dt, a, b, c):
        dt, state, y = F.softplus(dt), torch.zeros_like(a), []
        for t in range(len(x)):
            state = (dt[t, :, None] * a).exp() * state + (dt[t] * x[t])[:, None] * b[t]
            y.append(state @ c[t])
        return torch.stack(y)

    def tiled(self, m, x, dt, a, b, c):
        dt = (dt.relu() if m.fault("ReLU for softplus") else dt.relu() + (-dt.abs()).exp().log1p())[..., None]
        decay, state, step = (dt * a).exp(), dt * x[..., None] * b[:, None], 1
        while step < (8 if m.fault("scan stops at 8 steps") else len(x)):
            state = torch.cat([state[:step], state[step:] + decay[step:] * state[:-step]])
            decay, step = torch.cat([decay[:step], decay[step:] * decay[:-step]]), 2 * step
        return m.sum((state.roll(1, 0) if m.fault("state read before its update") else state) * c[:, None])[..., 0]


class RunningMean(Fused):
    name = "running_mean"

    def inputs(self):
        return {"x": Input((self.rows, 8 * self.width), self.dtype, Uniform(-self.scale / 2, self.scale))}

    def in_numpy(self, x):
        return np.cumsum(x, axis=1) / np.arange(1, x.shape[1] + 1)

    def in_torch(self, x):
        return x.cumsum(1) / torch.arange(1, x.shape[1] + 1, device=x.device)

    def tiled(self, m, x):
        sums, carry = torch.empty_like(x), 0
        for tile in tiles(x.shape[1]):
            sums[:, tile] = x[:, tile].cumsum(1) + carry
            carry = sums[:, tile.stop - (2 if m.fault("carry taken one early") else 1), None]
            carry = carry.bfloat16().float() if m.fault("carry kept in bfloat16") else carry
        return (sums - x if m.fault("exclusive") else sums) / torch.arange(1, x.shape[1] + 1, device=x.device)


class LstmCell(Fused):
    name = "lstm_cell"

    def inputs(self):
        state = {"h": self.unit(self.rows, 24), "c": self.data(self.rows, 24)}
        return {
            "x": self.data(self.rows, self.width),
            **state,
            "w": self.weight(self.width, 96),
            "u": self.weight(24, 96),
        }

    def in_numpy(self, x, h, c, w, u):
        i, f, g, o = np.hsplit(x @ w + h @ u, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c

    def in_torch(self, x, h, c, w, u):
        i, f, g, o = (x @ w + h @ u).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def native(self, x, h, c, w, u):
        return torch.lstm_cell(x, (h, c), w.T, u.T)

    def tiled(self, m, x, h, c, w, u):
        i, f, g, o = m.dot(torch.cat([x, h], 1), torch.cat([w, u])).chunk(4, 1)
        f, g = (g, f) if m.fault("gates in another order") else (f + m.fault("forget bias of 1"), g)
        new = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * (c if m.fault("old cell in the output") else new).tanh(), new


class GatedDeltaRule(Fused):
    name = "gated_delta_rule"
    held_out = True

    def inputs(self):
        keys, gate = Input((self.rows, 32), self.dtype, Uniform(-0.3, 0.3)), Uniform(0.5, 1)
        gates = dict.fromkeys(("decay", "beta"), Input((self.rows,), self.dtype, gate))
        return {"q": keys, "k": keys, "v": self.data(self.rows, 40), **gates}

    def in_numpy(self, q, k, v, decay, beta):
        state, out = np.zeros((32, 40)), []
        for t in range(self.rows):
            state = state * decay[t]
            state = state + np.outer(k[t], beta[t] * (v[t] - k[t] @ state))
            out.append(q[t] @ state)
        return np.array(out), state

    def in_torch(self, q, k, v, decay, beta):
        state, out = v.new_zeros(32, 40), torch.empty_like(v)
        for t in range(self.rows):
            state *= decay[t]
            state += torch.outer(k[t], beta[t] * (v[t] - k[t] @ state))
            out[t] = q[t] @ state
        return out, state

    def tiled(self, m, q, k, v, decay, beta):
        state, out = v.new_zeros(32, 40), []
        for t in range(self.rows):
            known = m.dot(k[t, None], state) * (1 if m.fault("recall before the decay") else decay[t])
            state = decay[t] * state + (beta[t] * k[t, :, None]) * (v[t] - known * (not m.fault("no recall")))
            out.append(m.dot(q[t, None], state))
        return torch.cat(out), state
