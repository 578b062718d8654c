"""Draw the README's picture of a report, from generated sales. It needs Chromium on the PATH."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from streamrobust import RobustCovariance, open_data

PICTURE = Path(__file__).parent.parent / "docs" / "figures" / "report.png"


def sales(n_rows: int = 20_000) -> pd.DataFrame:
    """With a run of orders whose weight is in pounds, a few typing errors, and some gaps."""
    rng = np.random.default_rng(0)
    items = rng.normal(40, 7, n_rows).round()
    frame = pd.DataFrame(
        {
            "id": [f"A{number:05}" for number in range(n_rows)],
            "region": rng.choice(["north", "south"], n_rows),
            "items": items,
            "price": 12.5 * items + rng.normal(0, 25, n_rows),
            "weight": 0.4 * items + rng.normal(0, 0.8, n_rows),
        }
    )
    frame.loc[12_000:12_599, "weight"] *= 2.2
    frame.loc[[310, 7_025, 15_440], "price"] *= 10
    frame.loc[rng.random(n_rows) < 0.01, "price"] = np.nan
    return frame.round(2)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        table = Path(folder, "sales.csv")
        report = Path(folder, "report.html")
        sales().to_csv(table, index=False)
        data = open_data(table, columns=["items", "price", "weight"])
        RobustCovariance(nan_policy="use", random_state=0).fit(data).report(data, report, keep=["id"])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.goto(report.as_uri())
        bottom = page.evaluate("document.querySelector('details table').getBoundingClientRect().bottom")
        page.screenshot(
            path=PICTURE, full_page=True, clip={"x": 0, "y": 0, "width": 1100, "height": bottom + 8}
        )


if __name__ == "__main__":
    main()
