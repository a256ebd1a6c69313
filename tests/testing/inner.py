"""Run pytest inside a test."""

import pytest


def run_pytest(*options):
    plugins = ["-p", "pytest_npu_golden", "-p", "no:cacheprovider", "-p", "no:unraisableexception"]
    return pytest.main([*plugins, *map(str, options)])
