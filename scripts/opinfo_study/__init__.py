"""How `auto` does on PyTorch's own operator samples, with its CPU kernels. See docs/tolerances.md."""
