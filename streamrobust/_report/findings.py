"""What was found, in a few plain sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrobust._model.causes import FAR, GROUP
from streamrobust._model.model import Model
from streamrobust._monitor.batches import Batches
from streamrobust._report.causes import ENDINGS, cause_sentences
from streamrobust._report.columns import Comparison
from streamrobust._report.page import name_list, number, share
from streamrobust._report.profiles import Profile
from streamrobust._report.skew import about_skew
from streamrobust._report.survey import Survey
from streamrobust._report.terms import Terms, count_of

NAMED = 3  # columns, in a sentence
CONTRASTED = 2  # columns, in a sentence that gives their values
NOTABLE = 0.05  # of a deviation; a mean or a deviation that differs by less is not worth a sentence


def findings(
    model: Model,
    survey: Survey,
    comparison: Comparison,
    profiles: Sequence[Profile],
    names: Sequence[str],
    batches: Batches | None,
    terms: Terms,
) -> Iterator[str]:
    """The paragraphs that open the page."""
    yield " ".join(_rows(survey, terms))
    groups = " ".join(_groups(model, survey, profiles, names, terms))
    if groups:
        yield groups
    if batches is not None:
        yield _batches(batches, names, terms)
    yield " ".join(_cells(model, survey, comparison, names, terms))
    yield _effect(comparison, names)
    yield from about_skew(model, survey, names)


def key_words(terms: Terms) -> str:
    """What the page's words mean, for a reader who knows no statistics."""
    return (
        f"A dropped {terms.row} is still in the data, and need not be wrong. The robust figures leave such "
        f"{terms.row}s out, and the plain figures count them. A (standard) deviation is how far values "
        "usually lie from their mean."
    )


def _rows(survey: Survey, terms: Terms) -> Iterator[str]:
    n_dropped = survey.n_dropped
    if n_dropped:
        are, they = ("is", "it is") if n_dropped == 1 else ("are", "they are")
        count = f"{terms.rows(n_dropped)} ({share(n_dropped, survey.n_rows)})"
        yield f"{count} {are} so unlike the rest that {they} dropped: left out of the robust figures."
        causes = list(cause_sentences(survey.causes, terms))
        if len(causes) > 1:
            yield from causes
        else:
            ending = ENDINGS[FAR if survey.causes[FAR] else GROUP]
            yield f"{'It is' if n_dropped == 1 else 'Each is'} dropped {ending}."
    else:
        yield f"No {terms.row} is so unlike the rest that it had to be left out."
    n_alarms = survey.worst.n_flagged - n_dropped
    if n_alarms > 0:
        yield f"A further {n_alarms:,} are unusual enough to be flagged for a look."


def _groups(
    model: Model, survey: Survey, profiles: Sequence[Profile], names: Sequence[str], terms: Terms
) -> Iterator[str]:
    """A sentence on the largest dropped cluster, and one on the largest that is kept."""
    clusters = model.clusters or ()
    sizes = survey.examples.sizes
    for dropped, kind in (True, "dropped group"), (False, "group that stands apart but is kept"):
        numbers = [i for i, cluster in enumerate(clusters) if cluster.dropped == dropped and sizes[i]]
        if not numbers:
            continue
        i = max(numbers, key=sizes.__getitem__)
        which = "largest" if len(numbers) > 1 else "one"
        yield f"The {which} {kind}, cluster {i}, has {terms.rows(int(sizes[i]))}."
        contrasts = list(_contrasts(profiles[i], names))[:CONTRASTED] if i < len(profiles) else []
        if contrasts:
            yield f"In it, {'; '.join(contrasts)}."
        elif clusters[i].columns:
            yield f"What sets it apart is its pattern of {name_list(clusters[i].columns[:NAMED], names)}."


def _contrasts(profile: Profile, names: Sequence[str]) -> Iterator[str]:
    """For each column whose median is beyond the rest's usual range. A group may differ in other ways too."""
    lines = zip(profile.columns, profile.own.tolist(), profile.rest.tolist(), strict=True)
    for j, (_, typical, _), (low, elsewhere, high) in lines:
        if typical < low or typical > high:
            gap = abs(typical - elsewhere)
            own, others = number(typical, gap), number(elsewhere, gap)
            yield f"{names[j]} is typically {own}, against {others} elsewhere"


def _batches(batches: Batches, names: Sequence[str], terms: Terms) -> str:
    n_odd = int(batches.odd.sum())
    every = f"of the {len(batches.scores):,} batches of {terms.rows(batches.size)}"
    if not n_odd:
        return f"None {every} is odd as a whole."
    counts = np.bincount(batches.columns[:, 0] + 1)[1:]  # how often each column is the first at fault
    where = f", mainly in {_most(counts, names)}" if counts.any() else ""
    return f"{n_odd:,} {every} {'is' if n_odd == 1 else 'are'} odd as a whole{where}."


def _cells(
    model: Model, survey: Survey, comparison: Comparison, names: Sequence[str], terms: Terms
) -> Iterator[str]:
    n_rows = survey.n_rows
    if survey.n_incomplete:
        fate = f"count with the {terms.cell}s that they have" if model.uses_gaps else "are left out"
        yield (
            f"{terms.cell.title()}s are missing in {terms.rows(survey.n_incomplete)} "
            f"({share(survey.n_incomplete, n_rows)}), most often in {_most(comparison.gaps, names)}. "
            f"Such {terms.row}s {fate}."
        )
        if model.uses_gaps and survey.n_missing:
            yield f"Those without any value, {survey.n_missing:,} in all, are left out."
    else:
        yield f"No {terms.cell} is missing in the examined {terms.column}s."
    n_bad = int(survey.bad_cells.sum())
    if n_bad:
        yield (
            f"{count_of(n_bad, f'single {terms.cell}')} ({share(n_bad, n_rows * len(names))}), most often in "
            f"{_most(survey.bad_cells, names)}, did not fit the rest of the {terms.row}, and had to be set "
            "aside."
        )
    elif model.flags_cells:
        yield f"No single {terms.cell} had to be set aside."


def _most(counts: np.ndarray, names: Sequence[str]) -> str:
    """The names of the few columns with the highest counts."""
    order = np.argsort(-counts, kind="stable")
    return name_list(order[: min(NAMED, np.count_nonzero(counts))].tolist(), names)


def _effect(comparison: Comparison, names: Sequence[str]) -> str:
    j = int(comparison.changes.argmax())
    if comparison.changes[j] < NOTABLE:
        return "The robust means and deviations are much the same as the plain ones."
    unit = comparison.deviations[0, j] / 10
    mean, plain_mean = (number(value, unit) for value in comparison.means[:, j])
    deviation, plain_deviation = (number(value, unit) for value in comparison.deviations[:, j])
    return (
        f"The robust and the plain figures differ most in {names[j]}: its robust mean is {mean} against a "
        f"plain {plain_mean}, and its deviation {deviation} against {plain_deviation}."
    )
