"""The actors: ordering and I/O, as plain classes."""
