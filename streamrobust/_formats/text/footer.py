"""The rows that sum up a table at its end, as spreadsheets have them. They are no observations."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from streamrobust._formats.arrow import pyarrow

SUMMARY = (
    r"^((grand )?totals?|sum|mean|average|avg|median|std|stdev|std\.? ?dev|sd|standard deviation|variance"
    r"|min(imum)?|max(imum)?|count|(25|50|75)%)[.:]?$"
)
MOST_ROWS = 16  # of a footer: one for each of those labels


class FooterFilter:
    """Holds back the last rows that are labelled as summaries, unless other rows have their labels."""

    def __init__(self) -> None:
        self.footer: Any = None  # a batch, once all rows have passed, if there is a footer

    def __call__(self, batches: Iterable[Any]) -> Iterator[Any]:
        counts: Counter[str] = Counter()
        n_rows = 0
        held = None
        for batch in filter(len, batches):
            n_rows += len(batch)
            counts.update(_summary_labels(batch).drop_null().to_pylist())
            if held is not None and len(batch) < MOST_ROWS:
                batch = pyarrow().concat_batches([held, batch])
            elif held is not None:
                yield held
            held = batch
        if held is None:
            return
        labels = _summary_labels(held[-MOST_ROWS:]).to_pylist()
        n_footer = 0
        while labels and counts[labels.pop()] == 1:
            n_footer += 1
        if 0 < n_footer < n_rows:
            self.footer = held[-n_footer:]
            held = held[:-n_footer]
        yield held


def _summary_labels(batch: Any) -> Any:
    """Each row's label if it is that of a summary, and else null."""
    pc = pyarrow(".compute")
    labels = pc.ascii_lower(pc.utf8_trim_whitespace(batch.column(0)))
    return pc.if_else(pc.match_substring_regex(labels, SUMMARY), labels, None)
