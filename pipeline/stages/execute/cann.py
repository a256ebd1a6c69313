"""Facts about Ascend hosts that need no torch."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.runtime.workers import LOG_BYTES
from pipeline.stages.execute.aclnn.search import CUSTOM_PATH, custom_path

ALIGNMENT = 32  # CANN's own kernels move whole blocks of this many bytes
# torch_npu spells it both ways, and says it only once per operator and process.
CPU_FALLBACK = r"(?:CAUTION: [^\n]{0,500}?)?will fall ?back to run on the CPU"
FAULT = r"\b(361001|[25]07\d{3})\b|NPU out of memory"  # the runtime's codes; 161xxx and 561xxx are about arguments
# How CANN and torch_npu say that this host lacks an operator.
MISSING = r"\b561003\b|WorkspaceSize (not found|not in libopapi)|(?i:(upgrade|update) CANN)|CPU fallback is disabled"
# Each of these hides the warning of a fallback, unless it is 0.
_HIDING = ("RANK", "TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING")

# A bare Ascend910B is a first-generation 910.
_SOC_NAMES = {"a2": r"Ascend910B\d", "a3": r"Ascend910_93", "950": r"Ascend950"}


def chip_of(soc_name: str) -> str:
    """a2, a3 or 950; any other chip goes by its own name."""
    return next((chip for chip, pattern in _SOC_NAMES.items() if re.match(pattern, soc_name)), soc_name.lower())


def environment(packages: Sequence[str]) -> dict[str, str]:
    """What a process must have before it imports torch_npu."""
    shown = {name: "0" for name in _HIDING if name in os.environ}
    return shown | ({CUSTOM_PATH: custom_path(packages)} if packages else {})


def added_bytes(chip: str, version: str) -> int:
    """What torch_npu's allocator adds to every request."""
    return 0 if chip == "950" and tuple(map(int, re.findall(r"\d+", version)[:2])) >= (9, 1) else 32


def installed_version() -> str:
    if home := os.environ.get("ASCEND_HOME_PATH"):
        for pattern in ("ascend_*_install.info", "*/ascend_*_install.info"):
            for path in sorted(Path(home).glob(pattern)):
                with suppress(OSError):
                    if found := re.search(r"^version=(\S+)", path.read_text(errors="replace"), re.MULTILINE):
                        return found[1]
    return "unknown"


def device_log(pid: int, since: float) -> str:
    """The end of what CANN and sip logged for a process. Containers reuse process ids."""
    work = Path(os.environ.get("ASCEND_WORK_PATH") or Path("~/ascend").expanduser())
    chosen = os.environ.get("ASCEND_PROCESS_LOG_PATH")
    logs, tails = Path(chosen or work / "log"), []
    for root, name in ((logs, "device-"), (logs, "plog-"), (Path(chosen or "asdsip"), "asdsip_")):
        with suppress(OSError):
            recent = [path for path in root.rglob(f"{name}{pid}_*.log") if path.stat().st_mtime >= since - 1]
            # The run logs hold only routine notes; faults go to the debug ones.
            if path := max(recent, key=lambda path: ("debug" in path.parts, path.name), default=None):
                with path.open("rb") as file:
                    file.seek(max(0, path.stat().st_size - LOG_BYTES))
                    tails.append(f"{path}:\n{file.read(LOG_BYTES).decode(errors='replace')}")
    return "\n".join(tails)


def remedy(cause: str) -> str:
    """What to do about a library that does not load, or a device that does not show."""
    if "No module named 'torch_npu'" in cause:
        return "install the torch-npu release that matches this host's torch and CANN"
    if "No module named 'torch_sip'" in cause:
        return "build torch_sip with sip_pta/build.sh of the sip repository"
    if "No module named 'pypto'" in cause:
        return "install the PyPTO of this CANN: pypto==0.1.2 for 8.5.0, pypto==0.2.0 for 9.0.0; from 9.1.0 CANN has it"
    if "libasdsip" in cause:
        return "source asdsip's set_env.sh as well as CANN's, usually /usr/local/Ascend/nnal/asdsip/set_env.sh"
    if not os.environ.get("ASCEND_HOME_PATH"):
        return "source CANN's set_env.sh, usually /usr/local/Ascend/ascend-toolkit/set_env.sh"
    if "no device" in cause and (visible := os.environ.get("ASCEND_RT_VISIBLE_DEVICES")) is not None:
        return f"ASCEND_RT_VISIBLE_DEVICES is {visible!r}; it must list existing ids in ascending order"
    if "no device" in cause:
        return "check `npu-smi info`, and that a container is given /dev/davinci*"
    return "check that CANN's set_env.sh is sourced, and that CANN, torch and the library are of matching releases"
