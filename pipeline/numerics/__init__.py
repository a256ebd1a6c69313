"""Running a reference, and the error that a right kernel may have against it."""
