"""Numba kernels: arrays in, arrays out. No kernel calls one in another file, which the cache would miss."""
