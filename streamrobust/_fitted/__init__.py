"""Each kind of fitted model as a frozen dataclass, and the `fit_…` function that makes it.

The commands and the public classes are two thin layers over these. Nothing here imports scikit-learn, which
would cost a command as much time as the fit of a small file. Each kind imports its report only to write one.
"""
