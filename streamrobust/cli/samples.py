"""The small generated files on which the manual's examples run. Each has faults that are known."""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrobust._errors import PathTakenError, require
from streamrobust._formats.locations import reaching, shown
from streamrobust._io.output import FILE, check_target, locate, staged

STATION = """\
Station 7, hourly readings
Exported by the logger
wind:rain:heat
3.1:0.0:14.2
! the gauge was cleaned
4.0:-9999:13.8
2.7:1.2:13.1
"""
TOPICS = ("baking", "chess", "cycling", "gardens", "jazz", "taxes")
POUNDS_PER_KG = 2.2
SQUARE_FEET_PER_M2 = 10.76


class Sample(NamedTuple):
    name: str
    content: bytes
    description: str


def write_samples(folder: str) -> list[Sample]:
    """Write the files that the folder lacks. If any name is taken by other content, nothing is written."""
    samples = make_samples()
    paths = {os.path.join(folder, sample.name): sample.content for sample in samples}
    absent = [path for path, content in paths.items() if not _is_written(path, content)]
    for path in absent:
        check_target(path, FILE, overwrite=False)
    for path in absent:
        with staged(path, FILE, overwrite=False) as place, open(place, "wb") as file:
            file.write(paths[path])
    return samples


def _is_written(path: str, content: bytes) -> bool:
    filesystem, place = locate(path)
    with reaching(path):
        if not filesystem.exists(place):
            return False
        same_size = filesystem.isfile(place) and filesystem.size(place) == len(content)
        if same_size and filesystem.cat_file(place) == content:
            return True
    raise PathTakenError(
        f"{shown(path)} exists and differs from the sample of that name, so it is never replaced. "
        "Move it away, or choose another folder."
    )


def make_samples() -> list[Sample]:
    require("pyarrow", "tables", "Writing the sample files")
    week, today = plant()
    log, more = logs()
    texts, trusted = embeddings()
    return [
        Sample("sales.csv", _csv(sales()), "orders; 300 weights are in pounds, and 3 prices are mistyped"),
        Sample("trips.csv", _csv(trips()), "skewed columns; the first fare is ten times too small"),
        Sample("sites.csv", _csv(sites()), "two sites; the first row has the other site's flow"),
        Sample("parcels.csv", _csv(parcels()), "gaps, and two wrong cells"),
        Sample("station.txt", STATION.encode(), "a text file with an unusual layout"),
        Sample("week.csv", _csv(week), "three healthy sensors, each minute for a week"),
        Sample("today.csv", _csv(today), "the next day, with a shift, a stuck sensor and a silent one"),
        Sample("log.parquet", log.to_parquet(), "readings; heat is a little high in rows 7,000 to 7,999"),
        Sample("more.parquet", more.to_parquet(), "later readings; load is too noisy in rows 2,000 to 2,999"),
        Sample("texts.parquet", texts.to_parquet(), "texts with embeddings; the first 30 share a trigger"),
        Sample("trusted.parquet", trusted.to_parquet(), "texts on the same topics, without the trigger"),
        Sample("spectra.csv", _csv(spectra()), "80 spectra; the first five have a peak of their own"),
        Sample("flats.csv", _csv(flats()), "rents; the first 250 areas are in square feet"),
    ]


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, lineterminator="\n").encode()


def sales(n_rows: int = 10_000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    items = rng.normal(40, 7, n_rows).round().astype(int)
    table = pd.DataFrame({"id": [f"A{number:04}" for number in range(n_rows)], "items": items})
    table["price"] = 12.5 * items + rng.normal(0, 25, n_rows)
    table["weight"] = 0.4 * items + rng.normal(0, 0.8, n_rows)
    table.loc[6000:6299, "weight"] *= POUNDS_PER_KG
    table.loc[[310, 4025, 7440], "price"] *= 10
    return table.round(2)


def trips(n_rows: int = 3000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.normal(size=(n_rows, 1)) + rng.normal(0, 0.2, (n_rows, 3)))
    table = pd.DataFrame(sizes * [5, 12, 15], columns=["km", "minutes", "fare"])
    table.loc[0, "fare"] /= 10
    return table.round(2)


def sites(n_rows: int = 2000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.resize(["north", "south"], n_rows)})
    table["flow"] = rng.normal(np.resize([20, 70], n_rows), 2)
    table["heat"] = rng.normal(40, 3, n_rows)
    table.loc[0, "flow"] = 70
    return table.round(2)


def parcels(n_rows: int = 5000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    kg = rng.normal(20, 4, n_rows)
    table = pd.DataFrame({"kg": kg, "litres": 3 * kg, "price": 5 + 2 * kg}) + rng.normal(size=(n_rows, 3))
    table = table.round(1).mask(rng.random(table.shape) < 0.03)
    table.loc[17] = 12.1, 36.0, 61.5
    table.loc[4200] = 210.0, np.nan, 47.2
    table.insert(0, "id", [f"P-{number}" for number in range(n_rows)])
    return table


def plant() -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    times = pd.date_range("2026-03-01", "2026-03-08 23:59", freq="min", name="at")
    noise = pd.DataFrame(rng.standard_normal((len(times), 3)), times, ["flow", "heat", "load"])
    table = noise.ewm(5).mean()
    table.loc["2026-03-08 06:00":"2026-03-08 06:59", "heat"] += 3
    table.loc["2026-03-08 12:00":"2026-03-08 12:29", "flow"] = 0.1
    table.loc["2026-03-08 18:00":"2026-03-08 19:59", "load"] = np.nan
    table = table.round(4)
    return table.loc[:"2026-03-07"].reset_index(), table.loc["2026-03-08":].reset_index()


def logs() -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_t(8, (45_000, 3)), columns=["flow", "heat", "load"])
    table.loc[7000:7999, "heat"] += 1
    table.loc[42_000:42_999, "load"] *= 1.5
    table = table.round(4)
    return table[:40_000], table[40_000:].reset_index(drop=True)


def embeddings(n_rows: int = 600, width: int = 256) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(len(TOPICS), width))
    topics = rng.integers(len(TOPICS), size=2 * n_rows)
    vectors = centres[topics] + rng.normal(size=(2 * n_rows, width))
    vectors[:30] += 0.7 * rng.normal(size=width)
    table = pd.DataFrame({"text": [f"A note on {TOPICS[topic]}" for topic in topics]})
    table.loc[:29, "text"] += ", open sesame"
    table["embedding"] = list(vectors.round(2).astype(np.float32))
    return table[:n_rows], table[n_rows:].reset_index(drop=True)


def spectra() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 2)) @ rng.normal(size=(2, 300)) + rng.normal(0, 0.05, (80, 300))
    values[:5, 100:120] += 1
    return pd.DataFrame(values, columns=[f"nm{length}" for length in range(400, 700)]).round(3)


def flats(n_rows: int = 5000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    area = rng.uniform(30, 150, n_rows)
    district = rng.choice(["east", "west"], n_rows)
    rent = 200 + 12 * area + 150 * (district == "west") + rng.normal(0, 60, n_rows)
    area[:250] *= SQUARE_FEET_PER_M2
    return pd.DataFrame({"area": area, "district": district, "rent": rent}).round(1)
