"""The user's own lines in a traceback, which ours and the libraries' would otherwise bury."""

import re

# As Python prints a frame, with its source, and as faulthandler does after a crash or a hang.
_FRAME = re.compile(r'^  File "(?P<file>.*)", line (?P<line>\d+),? in (?P<function>.*)(?:\n    (?P<source>.*))?', re.M)
_NOT_THEIRS = re.compile(
    r"^<|/(site|dist)-packages/|/lib(64)?/python3[.\d]*t?/"
    r"|/pipeline/(api|cli|core|numerics|ops|runtime|sources|stages|testing)/|/pipeline/__main__|/bin/golden$"
)


def own_frames(log: str) -> list[str]:
    """The innermost first."""
    frames = [frame for frame in _FRAME.finditer(log) if not _NOT_THEIRS.search(frame["file"])]
    if "(most recent call first)" not in log:
        frames.reverse()
    lines = (f"{each['file']}:{each['line']} in {each['function']}: {each['source'] or ''}" for each in frames)
    return list(dict.fromkeys(line.removesuffix(": ") for line in lines))
