"""Numba kernels: arrays in, arrays out. The cache misses edits to a callee in another file.

So after a change to `hashing` or `lanes`, delete this folder's `__pycache__`.
"""
