"""Known failures: a file of `ID: reason` or `ID on CHIP: reason` lines. They are shown, but do not fail the run."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from msgspec import structs

from pipeline.core.chips import CHIPS
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.files import read_text
from pipeline.core.notation import printable
from pipeline.core.results import CaseResult, Comparison, Status, target_of

_MARKS = ":：#,，;；"
_SEPARATOR = re.compile(rf"[{_MARKS}\t]|\s\s")
_TARGETS = "|".join([*CHIPS, "cpu", "cuda"])
_ON_CHIP = re.compile(rf"(.*\S)\s+on\s+({_TARGETS})", re.IGNORECASE)
_CHIP = rf"(?:(?:ascend|atlas)\s*)?(?:{_TARGETS}|910[a-z_0-9]*|950[a-z]*)"
_NAMES_CHIP = re.compile(rf"(?<![a-z0-9]){_CHIP}(?![a-z0-9])", re.IGNORECASE)
_CHIP_COLUMN = re.compile(rf"\W*(?:only\s+)?(?:on\s+)?{_CHIP}\W*?(?:[{_MARKS}\t]|\s\s|$)", re.IGNORECASE)
_MOST_BYTES = 16 << 20
_MOST_SEPARATORS = 64  # within one id
_MOST_SUGGESTIONS = 20  # each searches every id

Key = tuple[str, str]  # a case id, and a chip or "" for every chip


def excuse(comparison: Comparison, path: Path | str, all_ids: Collection[str]) -> Comparison:
    """`all_ids` are the golden file's, so that an entry for a case that was filtered out is not taken for a typo."""
    # Reports spell out control characters, and entries are copied from reports.
    ids = {printable(name): name for name in all_ids}
    reasons: dict[Key, str] = {}
    notes: list[str] = []
    for where, line in _lines(Path(path)):
        readings = [(_key(name, ids), name, reason) for name, reason in _readings(line)]
        key, name, reason = next((reading for reading in reversed(readings) if reading[0]), readings[0])
        if not key:
            hint = f": {unknown('case', name[:200], ids)}" if len(notes) < _MOST_SUGGESTIONS else f": {name!r}"
            notes.append(f"{where}: this known failure matches no case{hint}")
        elif not reason:
            raise GoldenError(f"{where}: a known failure needs a reason: write `{name}: why it fails`")
        elif doubt := _doubt(line, name, reason, key, ids):
            raise GoldenError(f"{where}: {doubt}: write `ID: why it fails` or `ID on CHIP: why it fails`")
        else:
            reasons[key] = reason
    cases = []
    for case in comparison.cases:
        given = reasons.get((case.id, target_of(case))) or reasons.get((case.id, ""))
        excused = given and case.status in (Status.FAIL, Status.ERROR)
        cases.append(structs.replace(case, known_failure=given) if excused else case)
        if given and not excused and case.status is not Status.SKIPPED:
            notes.append(_not_excused(case, path))
    return structs.replace(comparison, cases=cases, notes=comparison.notes + notes)


def _doubt(line: str, name: str, reason: str, key: Key, ids: dict[str, str]) -> str:
    """Another way to read the line, which would excuse other cases or chips."""
    rest = line[len(name) :]
    if name in ids and (match := _ON_CHIP.fullmatch(name)) and match[1] in ids:
        return f"{name!r} is both a case and a case on a chip; rename the case"
    mark = rest.lstrip(" ")[:1]
    if mark not in f"{_MARKS}\t":
        spaces = islice(re.finditer(r"\s|$", rest), 1, _MOST_SEPARATORS)
        if longer := next((text for space in spaces if (text := name + rest[: space.start()]) in ids), None):
            return f"this may mean the case {name!r} or {longer!r}"
        if _NAMES_CHIP.search(reason):
            return "this may mean one chip or every chip"
    leads = re.match(rf"(?:only\s+)?on\s+{_CHIP}", reason, re.IGNORECASE) and mark not in ":："
    if leads or _CHIP_COLUMN.match(rest):
        return "this may mean one chip or every chip" if not key[1] else "this names two chips, and a line takes one"
    return ""


def _not_excused(case: CaseResult, path: Path | str) -> str:
    listed = f"{case.id} is a known failure in {path}, but"
    if case.status is Status.PASS:
        return f"{listed} it passes on {target_of(case)}: remove or narrow the entry"
    return f"{listed} it is {case.status.value} on {target_of(case)}, and only fail and error are excused"


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not a comment or mere punctuation, with its place."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise GoldenError(f"{path} is too large for a list of known failures: the limit is {_MOST_BYTES >> 20} MiB")
        text = read_text(path.read_bytes(), path)
    except OSError as error:
        raise GoldenError(f"cannot read {path}: {error.strerror}") from None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line.startswith("#") and any(map(str.isalnum, line)):
            yield f"{path}:{number}", line.removeprefix("- ")


def _readings(line: str) -> list[tuple[str, str]]:
    """Each way to cut a line into a name and a reason, shortest name first, since an id may hold separators itself."""
    cuts = [match.start() for match in islice(_SEPARATOR.finditer(line), _MOST_SEPARATORS)]
    cuts = [*(cuts or [len(line.split()[0])]), len(line)]
    return [(line[:cut].strip(), _reason(line[cut:])) for cut in cuts]


def _reason(rest: str) -> str:
    return _unquoted(" ".join(rest.split()).lstrip(f"{_MARKS} ").rstrip(",; "))


def _key(name: str, ids: dict[str, str]) -> Key | None:
    for spelling in (name, _unquoted(name)):
        if spelling in ids:
            return ids[spelling], ""
        if (match := _ON_CHIP.fullmatch(spelling)) and match[1] in ids:
            return ids[match[1]], match[2].lower()
    return None


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
