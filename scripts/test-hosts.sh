#!/usr/bin/env bash
# Play the three machines, each in a folder of its own outside the checkout: `gen` with the newest libraries, `exec` and
# `compare` on an Ascend host's Python 3.10, NumPy 1.23 and torch 2.1, and `compare` again where there is no torch.
# The README's main job runs on that Python too, and on the newest.
set -euo pipefail
source "$(dirname "$0")/setup.sh" dev
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PIP_QUIET=1
old=$scratch/old bare=$scratch/bare new=$scratch/new
newest=3.14  # the newest Python that torch supports

# conda-forge comes first because its torch is a small CPU build. PyPI's, on x86-64, brings gigabytes of CUDA.
if conda=$(type -P micromamba mamba conda | head -n 1; true) && [ -n "$conda" ]; then
    "$conda" create --quiet --yes --prefix "$old" --override-channels --channel conda-forge \
        python=3.10 numpy=1.23 'pytorch=2.1.*=cpu_generic*' pip
elif PYENV_VERSION=3.10 python3.10 -m venv "$old"; then
    "$old/bin/python" -m pip install --no-compile 'numpy==1.23.*' 'torch==2.1.*'
else
    echo "error: this needs micromamba, mamba or conda, or else Python 3.10 on PATH or in pyenv" >&2
    exit 2
fi

# The README's first command, and `doctor`, which loads every built-in operator.
main_job() {
    "$1/bin/golden" run "$root/configs/reference.yaml" -o "$1/reference" --backend cpu | tail -n 1
    "$1/bin/golden" doctor --backend cpu > /dev/null
}

python -m pip wheel --no-deps --wheel-dir "$scratch" .
wheel=$(echo "$scratch"/npu_golden-*.whl)
mkdir "$scratch"/{gen,exec,compare}

cd "$scratch/gen"
golden gen "$root"/configs/{reference,edges}.yaml -o golden.h5

cd "$scratch/exec"
cp ../gen/golden.h5 .
versions() { "$old/bin/python" -c 'import numpy, torch; print("NumPy", numpy.__version__, "torch", torch.__version__)'; }
before=$(versions)
"$old/bin/python" -m pip install --no-compile "$wheel[torch]"
after=$(versions)
if [[ $before != "NumPy 1.23."* || $after != "$before" ]]; then
    echo "error: the host had $before, and has $after after installing" >&2
    exit 1
fi
"$old/bin/golden" exec golden.h5 -o outputs.h5 --backend cpu | tail -n 2
"$old/bin/golden" compare golden.h5 outputs.h5 --allow-backend cpu | tail -n 1
main_job "$old"

cd "$scratch/compare"
cp ../exec/{golden,outputs}.h5 .
"$old/bin/python" -m venv --without-pip "$bare"
python -m pip --python "$bare/bin/python" install --no-compile "$wheel"
"$bare/bin/python" -c 'import importlib.util; assert not importlib.util.find_spec("torch"), "torch was installed"'
"$bare/bin/golden" compare golden.h5 outputs.h5 --allow-backend cpu --junit report.xml --html report.html | tail -n 1
echo "old host: all stages passed on Python 3.10 with $after, and compare passed without torch"

if [ -n "$conda" ]; then
    "$conda" create --quiet --yes --prefix "$new" --override-channels --channel conda-forge \
        python=$newest 'pytorch=*=cpu_generic*' pip
else
    PYENV_VERSION=$newest "python$newest" -m venv "$new"
fi
"$new/bin/python" -m pip install --no-compile "$wheel[torch]"
main_job "$new"
echo "new host: all stages passed on Python $newest"
