"""Processes, Ray, locks and progress; loading users' code, and knowing what it read."""
