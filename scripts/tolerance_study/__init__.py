"""How often each tolerance fails a right kernel or passes a wrong one. See docs/tolerances.md."""
