"""Tell which axis of a cube holds its bands."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from streamrobust._errors import BadValueError

BANDS = {"band", "channel", "wavelength", "wavenumber", "frequency", "spectral", "wl", "rgb", "feature"}
BANDS |= {"variable", "concat_dim"}  # what xarray calls the axis along which it has stacked arrays
PLACES = {"x", "y", "lat", "lon", "latitude", "longitude", "row", "col", "column", "line", "sample"}
PLACES |= {"height", "width", "easting", "northing", "south_north", "west_east", "rlat", "rlon"}


def band_axis(shape: Sequence[int], dimensions: Sequence[Any], given: int | None) -> int:
    """0, 1, or −1 for the last: as given, by name, or as the one beside two that name an image's sides."""
    if len(shape) != 3:
        return -1
    names = [str(name).lower().removesuffix("s") for name in dimensions]
    named = [axis for axis, name in enumerate(names) if name in BANDS]
    others = [axis for axis, name in enumerate(names) if name not in PLACES]
    if given is None and len(named) > 1:
        raise BadValueError(f"Several of the axes {tuple(dimensions)} could hold the bands. Set band_axis.")
    if given is None and not named and len(others) != 1:
        _warn_if_unlikely(shape)
        return -1
    return (0, 1, -1)[(named or others)[0] if given is None else given]


def _warn_if_unlikely(shape: Sequence[int]) -> None:
    """An image's sides are the two sizes that are most alike, and are equal or else exceed the bands."""
    first, second = min(
        combinations(range(3), 2),
        key=lambda pair: max(shape[j] for j in pair) / max(min(shape[j] for j in pair), 1),
    )
    odd = 3 - first - second
    if odd != 2 and (shape[odd] < shape[2] or shape[first] == shape[second]):
        warnings.warn(
            f"The cube has shape {tuple(shape)}, and its last axis was taken for the bands, though axis "
            f"{odd} looks more like them. Set band_axis={odd}, or band_axis=2 if that is right.",
            stacklevel=2,
        )
