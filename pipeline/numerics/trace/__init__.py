"""Run a reference in float64, and carry beside each value the variance of the error that a right kernel may have there.

`arrays` and `tensors` turn the calls of NumPy and torch into a `Call`, `rules` gives its results their `Error`, and
`memory` keeps that by address, so that views, in-place writes and crossings between the libraries need no rule.
`slices` puts large operations off, and does them a part at a time.
"""
