"""Stage 1: inputs and goldens."""
