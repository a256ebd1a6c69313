# Copy to .gitlab-ci.yml. Set the CI/CD variable NPU_GOLDEN to what pip should install: a wheel, a folder or a
# git+https address of npu-golden. The Ascend runners use the shell executor and the tags `ascend-a2` and `ascend-950`.
stages: [gen, exec, compare]

variables:
  SUITE: configs/reference.yaml
  CANN_ENV: /usr/local/Ascend/ascend-toolkit/set_env.sh
  SIP_ENV: /usr/local/Ascend/nnal/asdsip/set_env.sh  # for torch_sip

default:
  before_script:
    - pip install "$NPU_GOLDEN"

gen:
  stage: gen
  image: python:3.12
  script:
    - golden gen "$SUITE" -o golden.h5
  artifacts:
    paths: [golden.h5]
    # It must outlast the wait for an offline runner, and the other chip's run.
    expire_in: 7 days

exec:
  stage: exec
  parallel:
    matrix:
      - CHIP: [a2, "950"]
  tags: [ascend-$CHIP]
  # The runner's own Python has torch and torch_npu. Build and install your kernels here too.
  script:
    # For new code under an old version number, which pip would not install.
    - pip install --force-reinstall --no-deps "$NPU_GOLDEN"
    - source "$CANN_ENV"
    - source "$SIP_ENV"
    - golden exec golden.h5 -o "outputs-$CHIP.h5" --label "commit=$CI_COMMIT_SHA"
  artifacts:
    paths: [outputs-$CHIP.h5]
    expire_in: 7 days

compare:
  stage: compare
  image: python:3.12
  # Also after a runner was lost: the report then names the chip that is missing.
  when: always
  script:
    - >-
      golden compare golden.h5 outputs-*.h5 --expect-chips a2,950 --require-label "commit=$CI_COMMIT_SHA"
      --json report/report.json --junit report/junit.xml --markdown report/summary.md --html report/report.html
  after_script:
    - golden extract golden.h5 outputs-*.h5 --report report/report.json -o report/failed --compress
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: report/junit.xml
