"""Decoding attention over a paged cache."""
