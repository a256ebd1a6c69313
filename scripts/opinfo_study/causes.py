"""Why `auto` fails PyTorch's own kernel, for the entries in which it does."""

from fnmatch import fnmatch

from scripts.tolerance_study.counting import Run

UNEXPLAINED = "not explained"

# Patterns over `entry:dtype`.
CAUSES = {
    # Shown apart from this study: in float16, their sums of ones stop at 2048, and a long product drifts by 17%.
    "the kernel accumulates in 16 bits": (
        "*conv_transpose?d:*16 *avg_pool3d:*16 *interpolate.area:*16 *index_put*:*16 nansum:*16 prod:*16 *.prod:*16"
    ),
    "the kernel computes coordinates, steps or bins in 16 bits": "*grid_sample*:*16 linspace*:*16 histc:*16",
    "the kernel overflows on the way": "*.soft_margin_loss:float16",
    "the kernel is wrong, even for the identity matrix": "matrix_exp:*16",
    "an eigenvector's sign or phase is free": "linalg.eig:* linalg.eigh:*",
    "our limit is a little tight for a function without a rule of its own": "*polygamma*:*16 pinverse:*",
}


def cause_of(run: Run) -> str:
    name = f"{run.operator}:{run.dtype}"
    found = (cause for cause, patterns in CAUSES.items() if any(fnmatch(name, p) for p in patterns.split()))
    return next(found, UNEXPLAINED)
