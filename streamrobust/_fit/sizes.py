"""Which tables count as wide, which can be fitted at all, and how many of their rows are held."""

import numpy as np

from streamrobust._core.sample import EVEN_ROWS
from streamrobust._engine.memory import GATHERED_SHARE, PASS_SHARE, PILOT_SHARE, SAMPLE_SHARE, require_memory
from streamrobust._errors import BadValueError
from streamrobust._fit.options import Options
from streamrobust._search.lift import lifted_dimension

SAMPLE_PER_DIMENSION = 100  # rows for each of the lift's D dimensions: the noise edge is then 1.2
LEAST_PER_DIMENSION = 10  # the edge is then 1.7, below the eigenvalue of any spike that has a valley
SAMPLE_ONE_IN = 16  # more rows make fainter corruption matter, so the sample grows with them,
SAMPLE_ROWS = (100_000, 250_000)  # between these bounds, which cost little and keep memory flat in N
SPARE_SHARE = 0.6  # of the sample's room is for such rows, since threads keep some memory after a pass
FEWEST_ROWS = 100  # a smaller sample might by chance be empty
ROWS_PER_COLUMN = 20  # the least for any set of rows in memory, or its covariance would be mostly noise
GATHERED_ROWS = 32_768  # place a cut to about one row in 10⁵
GATHERED_COPIES = 6  # of such rows in a round: the new and the last ones, each also scaled and whitened
FEW_PER_COLUMN = 2, 5  # rows: below the first robustbase warns, and below the second the MCD is not advised
NARROW = 200  # columns; the spectrum of more takes a dozen passes over 200,000 rows or more
MOST_COLUMNS = 4096  # a model then takes a gigabyte, and factoring its covariance a minute
MATRICES = 80  # d×d float64 arrays alive at once: the Krylov basis, partial sums and whiteners
WIDE_MATRICES = 11  # and without the spectrum
WIDE_COPIES = 6  # of the sample, as float64, in a wide search
GUESS_BYTES = 8000  # for each of its rows: the masks and scores of a block of guesses
WIDE_ROWS = 1024  # the least sample, in which a group of one row in 200 can show


def are_few(n_rows: float, d: int) -> bool:
    """Whether the rows are too few for a plain covariance. The spectrum needs some d² of them."""
    fewest, most = FEW_PER_COLUMN
    return n_rows < d * min(max(d / 4, fewest), most)


def is_wide(n_rows: float, d: int, options: Options) -> bool:
    return are_few(n_rows, d) or (d > NARROW and options.sample_size != 0)


def shows_spectrum(n_rows: float, rank: int) -> bool:
    return n_rows >= LEAST_PER_DIMENSION * lifted_dimension(rank)


def check_size(n_rows: int, d: int, options: Options, memory_limit: int, wide: bool | None = None) -> None:
    """Refuse a table that cannot be fitted, before any pass."""
    if n_rows < 2 or (wide is False and n_rows <= d):
        least = "more rows than columns" if wide is False else "two rows or more"
        raise BadValueError(
            f"The data has {n_rows} sample(s) of {d} feature(s), and this fit needs {least}. Add rows, or "
            "transpose the table if it is the wrong way round."
        )
    wide = is_wide(n_rows, d, options) if wide is None else wide
    needed = 8 * d * (MATRICES * d + 4 * min(n_rows, ROWS_PER_COLUMN * d))
    needed = _wide_bytes(min(n_rows, WIDE_ROWS), d) if wide else needed
    if d > MOST_COLUMNS:
        raise BadValueError(
            f"The data has {d:,} columns, and the limit is {MOST_COLUMNS:,}. It would need "
            f"{needed / 1e9:,.1f} GB of memory. Choose fewer columns, or transpose the table if it is the "
            "wrong way round."
        )
    require_memory(needed, memory_limit, f"{d:,} columns", "use fewer columns")
    if isinstance(options.sample_size, int | np.integer):
        size = min(options.sample_size, n_rows)
        needed = _wide_bytes(size, d) if wide else int(8 * d * size / SAMPLE_SHARE)
        require_memory(needed, memory_limit, f"sample_size={options.sample_size}", "use a smaller sample")


def _wide_bytes(n_rows: int, d: int) -> int:
    return 8 * d * (WIDE_MATRICES * d + WIDE_COPIES * n_rows) + GUESS_BYTES * n_rows


def wide_rows(d: int, memory_limit: int) -> int:
    """As many as a wide search has room for."""
    return min((memory_limit - _wide_bytes(0, d)) // (8 * d * WIDE_COPIES + GUESS_BYTES), GATHERED_ROWS)


def pilot_rows(d: int) -> int:
    return max(EVEN_ROWS, ROWS_PER_COLUMN * d)


def gathered_rows(d: int, memory_limit: int) -> int:
    """That one round of a search holds."""
    n_rows = memory_limit // (8 * d)  # that would fill the memory
    usual = min(GATHERED_ROWS, GATHERED_SHARE * n_rows)
    return int(max(usual, min(pilot_rows(d), PILOT_SHARE * n_rows), ROWS_PER_COLUMN * d))


def _sample_room(d: int, memory_limit: int) -> int:
    """The rows that fit beside the search's own arrays and a pass, which a search may make."""
    n_rows = memory_limit // (8 * d)  # that would fill the memory
    n_gathered = gathered_rows(d, memory_limit)
    left = (1 - PASS_SHARE) * n_rows - GATHERED_COPIES * n_gathered - MATRICES * d
    return int(min(max(left, n_gathered), SAMPLE_SHARE * n_rows))


def sample_rows(n_rows: int, d: int, options: Options, memory_limit: int, wide: bool) -> int:
    room = _sample_room(d, memory_limit)
    if wide:
        size = 0 if options.sample_size == "auto" else int(options.sample_size)
        return max(size or wide_rows(d, memory_limit), FEWEST_ROWS)
    if options.sample_size == "auto":
        fewest, most = SAMPLE_ROWS
        by_height = int(min(max(n_rows // SAMPLE_ONE_IN, fewest), most, SPARE_SHARE * room))
        size = min(max(by_height, SAMPLE_PER_DIMENSION * lifted_dimension(d)), room)
    else:
        size = int(options.sample_size) or min(pilot_rows(d), room)
    return max(size, ROWS_PER_COLUMN * d, FEWEST_ROWS)
