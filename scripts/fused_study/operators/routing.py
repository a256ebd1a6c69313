"""Operators that choose: experts, tokens."""

import numpy as np
import torch

from scripts.fused_study.fused import Fused
from scripts.fused_study.operators.formulas import sigmoid, softmax


def best(m, scores, count, *, first=False):
    """Indices by repeated maxima, with ties going to the last unless to the `first`."""
    scores, picks = scores.clone(), []
    if m.fault("last candidate never seen"):
        scores[..., -1] = -torch.inf
    if m.fault("compared by magnitude"):
        scores = (scores - scores.median()).abs()
    for _ in range(count + 1):
        last = scores.shape[-1] - 1 - scores.flip(-1).argmax(-1, keepdim=True)
        picks.append(scores.argmax(-1, keepdim=True) if first else last)
        scores.scatter_(-1, picks[-1], -torch.inf)
    del picks[-2 if m.fault("runner-up for the last pick") else -1]
    return torch.cat(picks, -1)


class SoftmaxRouter(Fused):
    name = "softmax_router"

    def inputs(self):
        return {"x": self.data(self.rows, self.width), "weight": self.weight(self.width, 16)}

    def output_dtypes(self):
        return {"shares": self.dtype, "experts": "int32"}

    def in_numpy(self, x, weight):
        logits = x @ weight
        experts = np.argsort(-logits, axis=1)[:, :3]
        return softmax(np.take_along_axis(logits, experts, axis=1)), experts

    def in_torch(self, x, weight):
        logits, experts = (x @ weight).topk(3)
        return logits.softmax(1), experts

    def tiled(self, m, x, weight):
        logits = m.dot(x, weight)
        experts = best(m, logits, 3)
        picked = logits.gather(1, experts)
        return (picked - m.log_sum_exp(logits if m.fault("shares not renormalised") else picked)).exp(), experts


class MixtureOfExperts(Fused):
    name = "mixture_of_experts"

    def inputs(self):
        x, logits = self.data(self.rows, self.width), self.unit(self.rows, 6)
        return {"x": x, "logits": logits, "weights": self.weight(6, self.width, 24)}

    def in_numpy(self, x, logits, weights):
        p, out = softmax(logits), np.zeros((self.rows, 24))
        experts = np.argsort(-p, axis=1)[:, :2]
        for expert in range(6):
            tokens = np.nonzero((experts == expert).any(axis=1))[0]
            out[tokens] += p[tokens, expert, None] * (x[tokens] @ weights[expert])
        return out

    def in_torch(self, x, logits, weights):
        shares, experts = logits.softmax(1).topk(2)
        return (torch.einsum("tk,tekn->ten", x, weights[experts]) * shares[..., None]).sum(1)

    def tiled(self, m, x, logits, weights):
        chosen = torch.zeros_like(logits).scatter_(1, best(m, logits, 2), 1)
        if m.fault("tokens past a capacity dropped"):
            chosen *= chosen.cumsum(0) <= self.rows // 3
        return (m.dot(x, weights) * (chosen * (logits - m.log_sum_exp(logits)).exp()).T[..., None]).sum(0)


class GreedyToken(Fused):
    name = "greedy_token"

    def inputs(self):
        return {"x": self.data(self.rows, 64), "vocabulary": self.weight(64, self.width)}

    def output_dtypes(self):
        return {"token": "int64", "log_p": self.dtype}

    def in_numpy(self, x, vocabulary):
        logits = x @ vocabulary
        return logits.argmax(1), np.log(softmax(logits).max(1))

    def in_torch(self, x, vocabulary):
        logits = x @ vocabulary
        return logits.argmax(1), logits.log_softmax(1).amax(1)

    def tiled(self, m, x, vocabulary):
        logits = m.dot(x, vocabulary)
        token = best(m, logits, 1, first=True)
        log_p = logits.gather(1, token) - m.log_sum_exp(logits)
        return token[:, 0] % 64 if m.fault("index within its tile") else token[:, 0], log_p[:, 0]


class BiasedSigmoidRouter(Fused):
    name = "biased_sigmoid_router"
    held_out = True

    def inputs(self):
        return {"logits": self.data(self.rows, 32), "bias": self.unit(32)}

    def output_dtypes(self):
        return {"shares": self.dtype, "experts": "int32"}

    def in_numpy(self, logits, bias):
        scores = sigmoid(logits)
        experts = np.argsort(scores + 0.1 * bias)[:, ::-1][:, :4]
        shares = np.take_along_axis(scores, experts, 1)
        return 2.5 * shares / shares.sum(1, keepdims=True), experts

    def in_torch(self, logits, bias):
        scores = logits.sigmoid()
        experts = torch.topk(scores + 0.1 * bias, 4).indices
        shares = scores.gather(1, experts)
        return 2.5 * shares / shares.sum(1, keepdim=True), experts

    def tiled(self, m, logits, bias):
        scores = 1 / (1 + (-logits).exp())
        biased = scores + (0 if m.fault("bias ignored") else 0.1 * bias)
        experts = best(m, biased, 4)
        shares = (biased if m.fault("bias in the shares") else scores).gather(1, experts)
        return shares * (2.5 / m.sum(shares)), experts
