"""Operators: one folder each, with a NumPy half and a torch half that only `exec` imports."""
