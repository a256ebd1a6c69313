"""A product of int8 matrices, scaled back to floats."""
