"""The best-scoring keys for each query."""
