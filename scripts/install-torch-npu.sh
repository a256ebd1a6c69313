#!/usr/bin/env bash
# Install the real torch_npu wheel, and build the stand-in for CANN that lets it run without an NPU.
# The wheel gets a folder of its own, since `import torch` loads it by itself and fails where CANN is missing.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
place=${GOLDEN_TORCH_NPU:-$root/.venv/torch-npu}
version=2.13.0  # that of torch
export PATH=$root/.venv/bin:$PATH

[ -d "$place/torch_npu-$version.dist-info" ] ||
    python -m pip install --quiet --no-deps --upgrade --target "$place" "torch-npu==$version"
"$root/tests/stages/execute/cann/build.sh" "$place" "$place/cann"
echo "To use it outside the tests: source $place/cann/set_env.sh"
