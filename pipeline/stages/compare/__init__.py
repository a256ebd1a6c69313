"""Stage 3: judge stored outputs against stored goldens."""
