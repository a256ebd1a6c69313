"""One matrix product per group of rows, added in place."""
