"""A large result is not computed until it is read, and then in slices along the axes that its operations keep apart.

The reference meanwhile holds memory that was never touched, so its views work as usual. The steps between then stay in
the cache, run on every core, and need not fit in memory.
"""
