"""Losses, and one's gradient."""

import numpy as np
import torch
import torch.nn.functional as F

from pipeline.ops import Input, Uniform
from scripts.fused_study.fused import Fused
from scripts.fused_study.operators.formulas import log_softmax, sigmoid, softmax


class Classifier(Fused):
    def inputs(self):
        labels = Input((self.rows,), "int64", Uniform(0, self.width - 1))
        return {"logits": self.data(self.rows, self.width), "labels": labels}


class SmoothedCrossEntropy(Classifier):
    name = "smoothed_cross_entropy"

    def in_numpy(self, logits, labels):
        logs = log_softmax(logits)
        return -0.9 * logs[np.arange(self.rows), labels] - 0.1 * logs.mean(axis=1)

    def in_torch(self, logits, labels):
        logs = logits - logits.logsumexp(1, keepdim=True)
        return -0.9 * logs.gather(1, labels[:, None])[:, 0] - 0.1 * logs.mean(1)

    def native(self, logits, labels):
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=0.1)

    def tiled(self, m, logits, labels):
        picked = logits.gather(1, (labels[:, None] + m.fault("label off by one")) % self.width)
        smoothing = 0 if m.fault("no smoothing") else 0.1
        return (m.log_sum_exp(logits) - (1 - smoothing) * picked - smoothing * m.mean(logits))[:, 0]


class CrossEntropyGradient(Classifier):
    name = "cross_entropy_gradient"

    def in_numpy(self, logits, labels):
        gradient = softmax(logits)
        gradient[np.arange(self.rows), labels] -= 1
        return gradient / self.rows

    def in_torch(self, logits, labels):
        return (logits.softmax(1) - F.one_hot(labels, self.width)) / self.rows

    def native(self, logits, labels):
        logits = logits.detach().requires_grad_()
        with torch.enable_grad():
            return torch.autograd.grad(F.cross_entropy(logits, labels), logits)

    def tiled(self, m, logits, labels):
        hit = F.one_hot(labels, self.width)
        p = (logits - m.log_sum_exp(logits)).exp()
        p = torch.where(p < 2**-12, 0, p) if m.fault("small probabilities dropped") else p
        return (p - hit) * (1 / (self.rows + m.fault("one row too many in the mean")))


class FocalLoss(Fused):
    name = "focal_loss"

    def inputs(self):
        shape = self.rows, self.width
        return {"logits": self.data(*shape), "targets": Input(shape, self.dtype, Uniform(0, 1))}

    def in_numpy(self, logits, targets):
        entropy = np.maximum(logits, 0) - logits * targets + np.log1p(np.exp(-np.abs(logits)))
        return (np.abs(targets - sigmoid(logits)) ** 2 * entropy).mean(1)

    def in_torch(self, logits, targets):
        entropy = logits.clamp(min=0) - logits * targets + (-logits.abs()).exp().log1p()
        return ((targets - logits.sigmoid()).square() * entropy).mean(1)

    def native(self, logits, targets):
        entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return (F.mse_loss(logits.sigmoid(), targets, reduction="none") * entropy).mean(1)

    def tiled(self, m, logits, targets):
        logits = logits.clamp(-15, 15) if m.fault("logits clamped") else logits
        entropy = -targets * F.logsigmoid(logits) - (1 - targets) * F.logsigmoid(-logits)
        return m.mean((targets - logits.sigmoid()).abs() ** (1 if m.fault("power of 1") else 2) * entropy)[:, 0]


class Distillation(Fused):
    name = "distillation"
    held_out = True

    def inputs(self):
        return dict.fromkeys(("student", "teacher"), self.data(self.rows, self.width))

    def in_numpy(self, student, teacher):
        return 4 * np.sum(softmax(teacher / 2) * (log_softmax(teacher / 2) - log_softmax(student / 2)), axis=1)

    def in_torch(self, student, teacher):
        wanted = (teacher / 2).log_softmax(1)
        return 4 * (wanted.exp() * (wanted - (student / 2).log_softmax(1))).sum(1)

    def native(self, student, teacher):
        logs = (student / 2).log_softmax(1), (teacher / 2).log_softmax(1)
        return 4 * F.kl_div(*logs, reduction="none", log_target=True).sum(1)

    def tiled(self, m, student, teacher):
        given, wanted = (x * 0.5 - m.log_sum_exp(x * 0.5) for x in (student, teacher))
        given, wanted = (wanted, given) if m.fault("reversed") else (given, wanted)
        return m.sum(wanted.exp() * (wanted - given))[:, 0] * (2 if m.fault("temperature not squared") else 4)
