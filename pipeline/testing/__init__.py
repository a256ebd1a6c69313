"""One call from a test of your own; docs/testing.md describes it."""

from pipeline.testing.calls import assert_matches, check
from pipeline.testing.devices import device

__all__ = ["assert_matches", "check", "device"]
