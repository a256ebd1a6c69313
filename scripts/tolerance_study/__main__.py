"""Print the study's table, as Markdown."""

import click

from scripts.tolerance_study.judging import print_list, share
from scripts.tolerance_study.runs import FAULTS
from scripts.tolerance_study.study import DECLARED, JUDGES, LEGAL, Findings, run_study


@click.command()
@click.option("--seed", default=2027, show_default=True)
@click.option("--runs", default=10_000, show_default=True, help="Runs of right kernels, at least.")
@click.option("--cuda", is_flag=True, help="Let cuBLAS and cuFFT stand in for torch's CPU kernels.")
@click.option("--details", is_flag=True, help="Also list every missed and every misdiagnosed fault.")
def main(seed: int, runs: int, cuda: bool, details: bool) -> None:
    """Run right and wrong kernels on random cases. Exits 1 if `auto` fails a right one."""
    findings = run_study(seed, runs, device="cuda" if cuda else "cpu")
    counted = [fault.name for fault in FAULTS if fault.counted]
    click.echo(f"| Share that fails | Runs | {' | '.join(JUDGES)} | Right diagnosis |\n|---{'|--:' * 6}|")
    rows = {"**Right kernels**": [LEGAL], "**All faults**": counted} | {name: [name] for name in counted}
    for title, names in (rows | {DECLARED: [DECLARED]}).items():
        runs = sum(findings.runs[name] for name in names)
        shares = [share(sum(findings.failed[name, judge] for name in names), runs) for judge in JUDGES]
        click.echo(f"| {title} | {runs:,} | {' | '.join(shares)} | {_diagnosed(findings, names)} |")

    others = ", ".join(f"{fault.name} {_diagnosed(findings, [fault.name])}" for fault in FAULTS if not fault.counted)
    click.echo(f"\n{findings.cases:,} cases. Diagnosis of further faults: {others}.")
    click.echo(f"Worst error over limit of a right kernel with 32-bit outputs: {findings.worst_legal:.2f}")
    print_list("Right kernels that auto failed", findings.false_failures)
    print_list("Missed at 8 or more times the worst right kernel's error", findings.missed_though_clear)
    print_list(f"Missed ({findings.hidden} of them err no more than a right kernel)", findings.missed, shown=details)
    print_list("Misdiagnosed, or not diagnosed", findings.misdiagnosed, shown=details)
    raise SystemExit(bool(findings.false_failures))


def _diagnosed(findings: Findings, names: list[str]) -> str:
    return share(sum(findings.diagnosed[name] for name in names), sum(findings.diagnosable[name] for name in names))


main()
