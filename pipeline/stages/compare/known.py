"""Known failures: a file of `ID: reason` or `ID on CHIP: reason` lines. They are shown, but do not fail the run."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from msgspec import structs

from pipeline.core.chips import CHIPS
from pipeline.core.errors import GoldenError, unknown
from pipeline.core.notation import printable
from pipeline.core.results import CaseResult, Comparison, Status, target_of

_MARKS = ":：#,，;；"
_SEPARATOR = re.compile(rf"[{_MARKS}\t]|\s\s")
_ON_CHIP = re.compile(f"(.+) on ({'|'.join(CHIPS)}|cpu|cuda)", re.IGNORECASE)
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
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise GoldenError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise GoldenError(f"{path} is not UTF-8 text: save it as UTF-8") from None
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
