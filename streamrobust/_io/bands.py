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
AXES = 0, 1, -1  # as a source numbers them


def band_axis(shape: Sequence[int], dimensions: Sequence[Any], given: int | None) -> int:
    """0, 1, or −1 for the last: as given, by name, or as the one beside two that name an image's sides."""
    if len(shape) != 3:
        return -1
    if given is not None:
        return AXES[given]
    names = [str(name).lower().removesuffix("s") for name in dimensions]
    named = [axis for axis, name in enumerate(names) if name in BANDS]
    others = [axis for axis, name in enumerate(names) if name not in PLACES]
    if len(named) > 1:
        raise BadValueError(f"Several of the axes {tuple(dimensions)} could hold the bands. Set band_axis.")
    if named:
        return AXES[named[0]]
    if len(others) == 1:
        return AXES[others[0]]
    _warn_if_unlikely(shape)
    return -1


def _warn_if_unlikely(shape: Sequence[int]) -> None:
    """An image's sides are the two sizes that are most alike, and are equal or else exceed the bands."""

    def size_ratio(axes: tuple[int, int]) -> float:
        smaller, larger = sorted(shape[axis] for axis in axes)
        return larger / max(smaller, 1)

    first, second = min(combinations(range(3), 2), key=size_ratio)
    odd = 3 - first - second
    if odd != 2 and (shape[odd] < shape[2] or shape[first] == shape[second]):
        warnings.warn(
            f"The cube has shape {tuple(shape)}, and its last axis was taken for the bands, though axis "
            f"{odd} looks more like them. Set band_axis={odd}, or band_axis=2 if that is right.",
            stacklevel=2,
        )
