#!/usr/bin/env bash
# Run the reference suite through all three stages on the CPU backend. Arguments go to `golden run`.
set -euo pipefail
source "$(dirname "$0")/setup.sh" torch
golden run configs/reference.yaml -o data/reference --backend cpu "$@"
