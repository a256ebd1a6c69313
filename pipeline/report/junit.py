"""JUnit XML: a suite per chip and a test per case. Problems with the run as a whole are red tests too."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pipeline.core.notation import printable
from pipeline.core.results import CaseResult, Comparison, Status, target_of
from pipeline.report import order, phrases, shell
from pipeline.report.columns import clip
from pipeline.report.detail import describe

_IN_DETAIL = 1000  # keeps the file small enough for CI systems to read


def render(comparison: Comparison) -> str:
    root = Element("testsuites", name="npu-golden")
    if comparison.problems:
        suite = SubElement(root, "testsuite", name="run")
        for number, problem in enumerate(comparison.problems, 1):
            test = SubElement(suite, "testcase", classname="run", name=f"problem {number}", time="0")
            _child(test, "error", [printable(problem)], message=problem, type="problem")
    suites = {target: _suite(root, target, comparison) for target in order.targets(comparison)}
    known = [case for case in comparison.cases if case.known_failure is not None]
    detailed = set(map(id, (order.failures(comparison) + known)[:_IN_DETAIL]))
    for case in comparison.cases:
        _test(suites[target_of(case)], case, detailed=id(case) in detailed)
    for element in (root, *root):
        tags = Counter(child.tag for child in element.iter())
        totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {name: str(tags[tag]) for name, tag in totals.items()}
        element.set("time", f"{sum(float(test.attrib['time']) for test in element.iter('testcase')):.6f}")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _suite(root: Element, target: str, comparison: Comparison) -> Element:
    suite = SubElement(root, "testsuite", name=printable(target))
    files = [file for file in comparison.files if target_of(file.provenance) == target]
    properties = SubElement(suite, "properties")
    for file in files:
        _child(properties, "property", name=file.path, value=phrases.origin(file))
    for number, note in enumerate([*comparison.notes, *map(phrases.change, comparison.changes)], 1):
        _child(properties, "property", name=f"note {number}", value=note)
    return suite


def _test(suite: Element, case: CaseResult, *, detailed: bool) -> None:
    # GitLab keeps one test of each class and name, so the class names the chip.
    test = SubElement(suite, "testcase", classname=printable(f"{target_of(case)}.{case.op}"))
    test.attrib |= {"name": printable(case.id), "time": f"{(case.kernel_ms or 0) / 1000:.6f}"}
    message = f"{case.status.value}: {case.reason}"
    body = describe(case, full=True) if detailed else [clip(case.reason, 500), shell.one_line(case.rerun)]
    if case.blocking:
        judged = case.status in (Status.FAIL, Status.INCONCLUSIVE)
        _child(test, "failure" if judged else "error", body, message=message, type=case.status.value)
    elif case.known_failure is not None:
        _child(test, "skipped", body, message=f"known failure: {case.known_failure}")
    elif case.status is Status.SKIPPED:
        _child(test, "skipped", message=message)
    else:
        used = (
            f"{name}: {phrases.share(output.tolerance_used)} of {phrases.standard(output)}"
            for name, output in case.outputs.items()
        )
        _child(test, "system-out", [printable(line) for line in (f"kernel {case.kernel}", *used)])


def _child(parent: Element, tag: str, lines: list[str] | None = None, **attributes: str) -> None:
    child = SubElement(parent, tag, {name: clip(value, 1000) for name, value in attributes.items()})
    # Jenkins and GitLab would publish whichever file such a marker names.
    child.text = "\n".join(lines or ()).replace("[[ATTACHMENT|", "[[ATTACHMENT |")
