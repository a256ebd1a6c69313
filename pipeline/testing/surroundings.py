"""The caller's process-wide state: what must not reach a check, and what a check must leave as it was."""

import random
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np


@contextmanager
def undisturbed() -> Iterator[None]:
    """References run with seeded generators. Inference mode would hide operations from the trace, and gradients."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
                stack.enter_context(torch.no_grad())
        yield


def on_the_host() -> AbstractContextManager[Any]:
    """For a reference that makes tensors, in a test that has set a default device."""
    torch = sys.modules.get("torch")
    return torch.device("cpu") if torch and not torch.empty(0).is_cpu else nullcontext()
