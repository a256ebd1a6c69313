"""How many bugs that a mild case misses do stress and explore catch, and do right kernels still pass?"""
