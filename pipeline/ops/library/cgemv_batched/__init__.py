"""Batched complex matrix-vector product."""
