"""The options of npu-golden's pytest plugin, which does its work in `pipeline.testing.plugin`.

pytest loads this in every project, so it imports nothing of ours until an option is used. It lies outside the package
because another project may have a `pipeline` of its own.
"""

import argparse
import os

import pytest

_SWITCHES = ("golden_gen", "golden_from", "golden_save", "golden_html", "golden_device")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("npu-golden", "split tests that call check() over three machines").addoption
    add("--golden-gen", metavar="GOLDEN.h5", type=_path, help="Run each check's reference, and no kernel.")
    add("--golden-from", metavar="GOLDEN.h5", type=_path, help="Run each kernel on these inputs, and no reference.")
    add("--golden-save", metavar="OUTPUTS.h5", type=_path, help="With --golden-from: the file for `golden compare`.")
    add("--golden-label", metavar="KEY=VALUE", type=_label, action="append", default=[], help="Record this in it.")
    add("--golden-device", metavar="DEVICE", help="What pipeline.testing.device() gives, such as npu:1.")
    add("--golden-html", metavar="REPORT.html", type=_path, help="Write the report of a run that is not split.")


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if not any(getattr(options, name) for name in _SWITCHES):
        return
    from pipeline.core.errors import GoldenError
    from pipeline.testing.plugin import Plugin

    try:
        config.pluginmanager.register(Plugin(config))
    except GoldenError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.fixture
def golden_device() -> str:
    """Where a test of a kernel puts its tensors: the CPU under --golden-gen, else the NPU if there is torch_npu."""
    from pipeline.testing import device

    return device()


def _path(text: str) -> str:
    """Absolute, since a test may change the working folder."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return os.path.abspath(text)  # noqa: PTH100 - a link is to be written through


def _label(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    return key, value
