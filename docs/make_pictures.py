"""Redraw the pictures in the docs. It needs Chromium on the PATH."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import fitline

DOCS = Path(__file__).parent
HOUSES, POINTS = (DOCS.parent / "examples" / name for name in ("houses.csv", "points.csv"))
# Each picture's explanation, and the step that it is shown at.
PAGES = {"bowl": (fitline.explain("y ~ 0 + x", POINTS), 2), "contours": (fitline.explain("price ~ area", HOUSES), 4)}

fitline.save_chart(fitline.fit("price ~ area", HOUSES).plot(HOUSES), DOCS / "pictures" / "houses.png")
with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    for name, (explanation, step) in PAGES.items():
        explanation.save(path := Path(folder, "page.html"))
        page.goto(path.as_uri())
        page.fill("#step", str(step))
        page.locator("#playground").screenshot(path=DOCS / "pictures" / f"{name}.png")
