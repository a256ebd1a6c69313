"""Right and wrong kernels of operators that have more than one right answer."""
