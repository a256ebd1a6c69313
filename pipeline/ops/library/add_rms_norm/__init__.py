"""A residual sum and its RMS normalisation."""
