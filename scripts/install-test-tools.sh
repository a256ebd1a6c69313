#!/usr/bin/env bash
# Install what the report tests need and pip cannot give: Chromium (from apt) and actionlint (into .venv/bin).
set -euo pipefail
venv=$(cd "$(dirname "$0")/.." && pwd)/.venv
export PATH=$venv/bin:$PATH

if ! command -v chromium > /dev/null; then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update --quiet --quiet
    "${as_root[@]}" apt-get install --quiet --quiet --yes --no-install-recommends chromium
fi

if ! command -v actionlint > /dev/null; then
    mkdir -p "$venv/bin"
    if command -v micromamba > /dev/null; then
        micromamba create --quiet --yes --prefix "$venv/actionlint" --channel conda-forge actionlint
        ln -sf ../actionlint/bin/actionlint "$venv/bin/actionlint"
    elif command -v go > /dev/null; then
        GOBIN=$venv/bin go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
    else
        echo "error: installing actionlint needs micromamba or go; or put actionlint on PATH yourself" >&2
        exit 1
    fi
fi
