"""Judge the keys that a kernel picked, in any order."""
