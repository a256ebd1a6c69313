"""Keep text from becoming a command to the CI system that reads the job's log."""

import re

# GitHub's runner obeys `##[name]` anywhere in a line, and `::name::` after any white space at its start.
# Azure's and TeamCity's read `##vso[` and `##teamcity[`.
_ANYWHERE = re.compile(r"(?<=##)(?=(?:vso|teamcity)?\[)")
_AT_START = re.compile(r"((?:^|\r)\s*:)(?=:)", re.MULTILINE)


def inert(text: str, *, filler: str = " ") -> str:
    """`filler` goes between the characters that would begin a command."""
    return _AT_START.sub(rf"\1{filler}", _ANYWHERE.sub(filler, text)) if "##" in text or "::" in text else text
