"""One step of an optimiser."""

import numpy as np
import torch

from pipeline.ops import Input, Normal, Uniform
from scripts.fused_study.fused import Fused

RATE, DECAY, STEP = 0.01, 0.1, 7


class Optimiser(Fused):
    def inputs(self):
        shape = self.rows, self.width
        return {"p": Input(shape, self.dtype, Normal(0, 0.05)), "g": self.data(*shape), "first": self.data(*shape)}


class WithSecondMoment(Optimiser):
    def inputs(self):
        second = Input((self.rows, self.width), self.dtype, Uniform(self.scale**2, 4 * self.scale**2))
        return super().inputs() | {"second": second}


class AdamW(WithSecondMoment):
    name = "adamw"

    def in_numpy(self, p, g, first, second):
        first, second = 0.9 * first + 0.1 * g, 0.95 * second + 0.05 * g**2
        update = first / (1 - 0.9**STEP) / (np.sqrt(second / (1 - 0.95**STEP)) + 1e-6)
        return p - RATE * (update + DECAY * p), first, second

    def in_torch(self, p, g, first, second):
        first, second = first.clone().lerp_(g, 0.1), second.clone().mul_(0.95).addcmul_(g, g, value=0.05)
        root = (second.sqrt() / (1 - 0.95**STEP) ** 0.5).add_(1e-6)
        return (p * (1 - RATE * DECAY)).addcdiv_(first, root, value=-RATE / (1 - 0.9**STEP)), first, second

    def tiled(self, m, p, g, first, second):
        step = STEP - m.fault("step counted from 0")
        new, second = first + 0.1 * (g - first), second + 0.05 * (g * g - second)
        square = second / (1 - 0.95**step)
        root = (square + 1e-6).sqrt() if m.fault("epsilon inside the root") else square.sqrt() + 1e-6
        kept = 1 if m.fault("no decay") else 1 - RATE * DECAY
        return p * kept - RATE / (1 - 0.9**step) * (first if m.fault("stale moment") else new) / root, new, second


class ClippedMomentum(Optimiser):
    name = "clipped_momentum"

    def in_numpy(self, p, g, first):
        first = 0.9 * first + g * min(1.0, 10 / (np.linalg.norm(g) + 1e-6))
        return p - RATE * first, first

    def in_torch(self, p, g, first):
        first = 0.9 * first + g * (10 / (torch.linalg.vector_norm(g) + 1e-6)).clamp(max=1)
        return p - RATE * first, first

    def tiled(self, m, p, g, first):
        rows = m.sum(g * g)
        factor = 10 / ((rows if m.fault("norm of each row") else m.sum(rows.T)).sqrt() + 1e-6)
        g = g * (factor if m.fault("small gradients scaled up") else factor.clamp(max=1))
        first = 0.9 * first + g
        return p - RATE * (g + 0.9 * first if m.fault("Nesterov") else first), first


class Lamb(WithSecondMoment):
    name = "lamb"
    held_out = True

    def in_numpy(self, p, g, first, second):
        update = (0.9 * first + 0.1 * g) / (np.sqrt(0.95 * second + 0.05 * g * g) + 1e-6) + DECAY * p
        return p - 0.1 * np.sqrt(np.sum(p * p) / np.sum(update * update)) * update

    def in_torch(self, p, g, first, second):
        update = (0.9 * first + 0.1 * g) / ((0.95 * second + 0.05 * g * g).sqrt() + 1e-6) + DECAY * p
        return p - 0.1 * p.norm() / update.norm() * update

    def tiled(self, m, p, g, first, second):
        adam = first.lerp(g, 0.1) / (second.lerp(g * g, 0.05).sqrt() + 1e-6)
        update = adam + (0 if m.fault("no decay") else DECAY * p)
        own, step = m.sum(p * p), m.sum(update * update)
        trust = own / step if m.fault("trust of each row") else m.sum(own.T) / m.sum(step.T)
        return p - 0.1 * trust.sqrt() * update
