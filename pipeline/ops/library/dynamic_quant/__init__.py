"""Quantisation to int8, with a scale for each row."""
