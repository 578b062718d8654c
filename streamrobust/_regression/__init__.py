"""Linear regression that survives bad rows: an S-estimate on a sample, refined by the bisquare."""
