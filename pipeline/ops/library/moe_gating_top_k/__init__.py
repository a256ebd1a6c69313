"""The choice of experts for each token."""
