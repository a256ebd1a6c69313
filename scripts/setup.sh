# Sourced by the other scripts: makes .venv with the given extras if needed, and puts it on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
extras=$1
stamp=$root/.venv/installed-$extras

[ -x "$root/.venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    "$root/.venv/bin/python" -m pip install --quiet torch==2.13.0 --editable "$root[$extras]"
    cp "$root/pyproject.toml" "$stamp"
fi
export PATH=$root/.venv/bin:$PATH
cd "$root"
