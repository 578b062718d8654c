"""Numba kernels: arrays in, arrays out. They use no code or constant from outside this folder."""
