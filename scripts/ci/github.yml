# Copy to .github/workflows/kernels.yml. Set the repository variable NPU_GOLDEN to what pip should install: a wheel, a
# folder or a git+https address of npu-golden. The Ascend runners need the labels `ascend-a2` and `ascend-950`.
name: kernels

on:
  push:
  workflow_dispatch:

permissions:
  contents: read

env:
  NPU_GOLDEN: ${{ vars.NPU_GOLDEN }}
  SUITE: configs/reference.yaml
  CANN_ENV: /usr/local/Ascend/ascend-toolkit/set_env.sh
  SIP_ENV: /usr/local/Ascend/nnal/asdsip/set_env.sh  # for torch_sip

jobs:
  gen:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: pip install "$NPU_GOLDEN"
      - run: golden gen "$SUITE" -o golden.h5
      - run: golden extract golden.h5 --inputs-only -o inputs.h5
      # These must outlast the wait for an offline runner, up to 48 hours, and the other chip's run.
      - uses: actions/upload-artifact@v6
        with: {name: golden, path: golden.h5, retention-days: 7}
      - uses: actions/upload-artifact@v6
        with: {name: inputs, path: inputs.h5, retention-days: 7}

  exec:
    needs: gen
    strategy:
      fail-fast: false
      matrix:
        chip: [a2, "950"]
    runs-on: [self-hosted, "ascend-${{ matrix.chip }}"]
    env:
      CHIP: ${{ matrix.chip }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with: {name: inputs}
      # Into the runner's own Python, which has torch and torch_npu. Build and install your kernels here too.
      # The second line is for new code under an old version number, which pip would not install.
      - run: |
          pip install "$NPU_GOLDEN"
          pip install --force-reinstall --no-deps "$NPU_GOLDEN"
      - run: |
          source "$CANN_ENV"
          source "$SIP_ENV"
          golden exec inputs.h5 -o "outputs-$CHIP.h5" --label "commit=$GITHUB_SHA"
      - uses: actions/upload-artifact@v6
        with:
          name: outputs-${{ matrix.chip }}
          path: outputs-${{ matrix.chip }}.h5
          retention-days: 7
          overwrite: true

  compare:
    needs: [gen, exec]
    # Also after a runner was lost: the report then names the chip that is missing.
    if: ${{ !cancelled() && needs.gen.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: pip install "$NPU_GOLDEN"
      - uses: actions/download-artifact@v7
        with: {name: golden}
      - uses: actions/download-artifact@v7
        with: {pattern: outputs-*, merge-multiple: true}
      - run: >-
          golden compare golden.h5 outputs-*.h5 --expect-chips a2,950 --require-label "commit=$GITHUB_SHA"
          --json report/report.json --junit report/junit.xml --markdown report/summary.md --html report/report.html
      - if: ${{ !cancelled() }}
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ failure() }}
        run: golden extract golden.h5 outputs-*.h5 --report report/report.json -o report/failed --compress
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with: {name: report, path: report, overwrite: true}
