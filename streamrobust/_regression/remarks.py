"""What a regression has to say about its rows and its terms."""

from streamrobust._core.sample import LARGEST
from streamrobust._errors import BadValueError, listed
from streamrobust._fit.columns import gappy_columns, row_numbers
from streamrobust._regression.line import Line
from streamrobust._regression.sample import Sample
from streamrobust._regression.terms import Terms


def check_rows(sample: Sample, terms: Terms, n_rows: int) -> None:
    if sample.totals is not None and sample.totals.most < 1 / LARGEST:
        raise BadValueError("sample_weight is zero for all rows. Give some of them a weight.")
    if len(sample.rows) < 2:
        raise BadValueError(
            f"Only {len(sample.rows)} sample(s) of {n_rows:,} have all their values and a weight above zero. "
            + (f"{_gaps(sample, terms)}. Fill those, or choose others." if sample.gaps.any() else "Add rows.")
        )


def about_rows(sample: Sample, terms: Terms, n_rows: int) -> list[str]:
    messages = row_numbers(sample.rows[:, : len(terms.numeric)], sample.n_complete, n_rows, terms.numeric)
    if n_missing := n_rows - sample.n_complete:
        messages.append(
            f"{n_missing:,} of {n_rows:,} rows hold NaN, infinity or no level, and were left out. "
            f"{_gaps(sample, terms)}."
        )
    return messages


def _gaps(sample: Sample, terms: Terms) -> str:
    return gappy_columns(sample.gaps, [*terms.numeric, *terms.levels, terms.target or "y"])


def about_line(line: Line, terms: Terms, apart: float, max_contamination: float) -> list[str]:
    messages = []
    n_fitted = int((line.is_listed & ~line.is_dependent).sum())
    if line.is_dependent.any():
        messages.append(
            f"The terms {listed(terms.names[line.is_dependent])} are constant or depend on earlier ones in "
            "the rows that count, so their effects cannot be told apart. Each has the coefficient 0, and NaN "
            "in the summary. Leave them out."
        )
    if line.freedom <= 0:
        messages.append(
            "There are no more rows than terms, so the line passes through every row, bad or not, and has no "
            "standard errors. Add rows, or choose fewer columns."
        )
    elif line.freedom < n_fitted:
        messages.append(
            f"There are fewer than two rows for each of the {n_fitted:,} terms, which is too few to tell bad "
            "rows from good ones. Add rows, or choose fewer columns."
        )
    elif not line.scale:
        messages.append(
            f"{'All' if not apart else f'About {1 - apart:.0%} of the'} rows lie exactly on the line, so the "
            "scale and the standard errors are 0, and any other row is an outlier. Check that y is not "
            "constant in most rows, or computed from the columns."
        )
    if apart > max_contamination:
        messages.append(
            f"About {apart:.0%} of the rows lie far from the line that the others follow, but "
            f"max_contamination={max_contamination:g} lets the fit drop no more than that, so they pull the "
            "line. If they are bad, raise max_contamination."
        )
    return messages
