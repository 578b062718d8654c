"""Draw the README's picture: the top of the report that its commands write. It needs Chromium on the PATH."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parent.parent / "docs" / "figures" / "report.png"
COMMANDS = (
    "demo --out samples",
    "covariance samples/sales.csv --keep id --out sales.zarr --report report.html",
)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        for command in COMMANDS:
            subprocess.run([sys.executable, "-m", "streamrobust", *command.split()], cwd=folder, check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.goto(Path(folder, "report.html").as_uri())
        bottom = page.evaluate("document.querySelector('details table').getBoundingClientRect().bottom")
        page.screenshot(
            path=PICTURE, full_page=True, clip={"x": 0, "y": 0, "width": 1100, "height": bottom + 8}
        )


if __name__ == "__main__":
    main()
