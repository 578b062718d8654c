"""The report's words for why rows were dropped."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamrobust._model.causes import ALARM, FAR, GROUP, NONE
from streamrobust._report.terms import TABLE, Terms

ROW_WORDS = {NONE: "", FAR: "too far out", GROUP: "in a dropped group", ALARM: "unusual, but kept"}
HEADINGS = {FAR: "too far", GROUP: "in groups"}  # of their counts
ENDINGS = {FAR: "one by one, for lying too far out", GROUP: "as part of a group"}


def cause_words(causes: Iterable[int]) -> list[str]:
    return [ROW_WORDS[cause] for cause in causes]


def cause_counts(counts: np.ndarray) -> dict[str, int]:
    """`counts` has the rows of each of `CAUSES`."""
    return {heading: int(counts[cause]) for cause, heading in HEADINGS.items()}


def cause_sentences(counts: np.ndarray, terms: Terms = TABLE) -> Iterator[str]:
    for cause, ending in ENDINGS.items():
        count = int(counts[cause])
        if count:
            yield f"{terms.rows(count)} {'is' if count == 1 else 'are'} dropped {ending}."
