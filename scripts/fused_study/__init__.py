"""How `auto` does on fused operators that have only a plain reference. See docs/tolerances.md."""
