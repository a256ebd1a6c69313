"""Plain files for a kernel that is not called from Python; docs/harness.md describes them."""
