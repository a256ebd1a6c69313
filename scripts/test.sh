#!/usr/bin/env bash
# Run the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/setup.sh" dev
pytest --numprocesses auto --maxprocesses 4 "$@"
