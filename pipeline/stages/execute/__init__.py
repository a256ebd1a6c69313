"""Stage 2: run kernels on stored inputs.

This package is the supervisor, which reads and writes the files and never imports torch. `worker` is what runs beside
the kernels, in a process that never sees a golden.
"""
