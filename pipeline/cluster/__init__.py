"""`--ray`: the same per-case functions as on one machine, on the nodes of a Ray cluster."""
