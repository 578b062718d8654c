"""The commands' outputs as GeoTIFF: an image's results, or its filled bands."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamrobust._engine.rowwise import RowFunction
from streamrobust._engine.storing import Job, store_rows
from streamrobust._errors import BadValueError
from streamrobust._io.georeference import Georeference
from streamrobust._io.geotiff import Map, write_geotiff
from streamrobust._io.output import FILE, staged
from streamrobust._io.result_formats import is_geotiff
from streamrobust._io.sources import Source
from streamrobust._io.writers import CAUSE, CAUSES, FILLED, WORST_COLUMN, Shape, Writer

WIDER_TYPES = {"bool": "uint8", "float16": "float32"}  # for those that GeoTIFF lacks


def check_map(out: str, source: Source, keep: Sequence[str], top: int | None = None) -> None:
    """If `out` is a GeoTIFF, refuse what it cannot hold."""
    if not is_geotiff(out):
        return
    if not source.image_shape or not source.n_rows:
        raise BadValueError(
            "GeoTIFF is written for images, and the data is a table. End the output's name with .parquet, "
            ".csv, .tsv or .zarr."
        )
    if keep or top is not None:
        raise BadValueError(
            "A GeoTIFF holds every pixel, and no kept column. Leave --keep and --top out, or write Parquet "
            "or CSV."
        )
    Georeference.of(source.grid)


def write_result_map(source: Source, function: RowFunction, attributes: dict, job: Job) -> Counter:
    """A band for each field of the records. Returns the writer's counts."""

    def content(writer: Writer) -> Map:
        tags = dict(attributes)
        if WORST_COLUMN in writer.names:
            tags["columns"] = json.dumps(list(source.labels))
        if CAUSE in writer.names:
            tags["causes"] = json.dumps(CAUSES)
        return _map_of(source, writer.names, partial(_result_strips, writer), tags)

    return _write_map(source, function, content, job)


def write_filled_map(source: Source, function: RowFunction, job: Job) -> Counter:
    """The filled bands, under any names that they have."""

    def content(writer: Writer) -> Map:
        names = list(source.names or [""] * source.n_columns)
        return _map_of(source, names, partial(_filled_strips, writer), {})

    return _write_map(source, function, content, job)


def _write_map(source: Source, function: RowFunction, content: Callable[[Writer], Map], job: Job) -> Counter:
    """Chunks finish in any order and on any worker, so they go to a temporary store first."""
    assert source.image_shape is not None
    with (
        staged(job.out, FILE, job.overwrite) as place,
        tempfile.TemporaryDirectory(dir=place.parent) as folder,
    ):
        writer, counts = store_rows(source, function, folder, {}, Shape(source.image_shape), job)
        write_geotiff(place, content(writer))
    return counts


def _map_of(source: Source, names: Sequence[str], strips: Any, tags: dict) -> Map:
    assert source.image_shape is not None
    return Map(source.image_shape, Georeference.of(source.grid), names, strips, tags)


def _result_strips(writer: Writer) -> Iterator[np.ndarray]:
    """A GeoTIFF's bands share one type, so all are floats. A missing pixel has data only in `missing`."""
    for _, fields in writer.chunks():
        missing = fields["missing"]
        bands = [
            values if name == "missing" else np.where(missing, np.nan, values)
            for name, values in fields.items()
        ]
        yield np.stack(bands, dtype=float)


def _filled_strips(writer: Writer) -> Iterator[np.ndarray]:
    for _, fields in writer.chunks():
        bands = np.moveaxis(fields[FILLED], -1, 0)
        yield bands.astype(WIDER_TYPES.get(bands.dtype.name, bands.dtype), copy=False)
