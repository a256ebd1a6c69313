"""python -m scripts.stress_study [bugs|fused]: docs/stress.md has the figures."""

import argparse
import sys
from fnmatch import fnmatch

from scripts.fused_study.operators import OPERATORS as FUSED
from scripts.stress_study.operators import OPERATORS
from scripts.stress_study.study import Tally, fused, planted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("bugs", "fused"))
    parser.add_argument("--op", default="*", help="a pattern for the operators' names")
    parser.add_argument("--development", action="store_true", help="leave out the bugs and operators that are held out")
    parser.add_argument("--explored", type=int, default=60)
    parser.add_argument("--dtype", nargs="+", default=["float32", "float16", "bfloat16"], help="for `fused`")
    parser.add_argument("--reference", nargs="+", default=["numpy", "torch", "native"], help="for `fused`")
    parser.add_argument("--seed", type=int, default=0)
    options, tally = parser.parse_args(), Tally()
    if options.part == "bugs":
        for kind in (kind for kind in OPERATORS if fnmatch(kind.name, options.op)):
            planted(kind, tally, held_out=not options.development, explored=options.explored, seed=options.seed)
    else:
        for name, operator in FUSED.items():
            if fnmatch(name, options.op) and not (options.development and operator.held_out):
                fused(operator, tally, dtypes=options.dtype, references=options.reference, seed=options.seed)

    for bug, kinds in tally.caught.items():
        print(f"{bug:64} {', '.join(kinds) or 'MISSED'}")
    for line in (*(f"a mild case catches {bug}" for bug in tally.not_hidden), *tally.right_failures):
        print(line)
    caught = sum(map(bool, tally.caught.values()))
    print(f"caught {caught} of {len(tally.caught)} bugs")
    print(f"right kernels failed {len(tally.right_failures)} of {tally.right_runs} runs")
    print(f"{tally.fail_anyway} more were not run, since they fail the mild case")
    return int(bool(tally.right_failures) or caught < 0.95 * len(tally.caught))


if __name__ == "__main__":
    sys.exit(main())
