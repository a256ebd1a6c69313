"""Kernels that write into an input or a buffer, in unittest. Run it with `python examples/test_in_place.py`."""

import unittest

import torch

from pipeline.testing import check, device


class TestWrites(unittest.TestCase):
    def test_cache_update(self):
        def reference(cache, slots, keys):
            cache[slots] = keys

        def kernel(cache, slots, keys):
            if keys.shape[1] != cache.shape[1]:
                raise ValueError("the head sizes differ")
            cache.index_copy_(0, slots, keys)

        cache, keys = torch.randn(64, 16, device=device()), torch.randn(5, 16, device=device())
        slots = torch.randperm(64)[:5].to(device())
        check(kernel, reference, [cache, slots, keys])
        check(kernel, reference, [cache, slots, keys[:, :8]], expect_error="head sizes")

    def test_output_buffer(self):
        def kernel(a, b, out):
            torch.add(a, b, out=out)

        a, b = torch.randn(2, 1000, device=device())
        check(kernel, lambda a, b: a + b, {"a": a, "b": b})


if __name__ == "__main__":
    unittest.main()
