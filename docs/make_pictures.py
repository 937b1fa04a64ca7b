"""Redraw the pictures in the docs. It needs Chromium on the PATH."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import fitline

DOCS = Path(__file__).parent
HOUSES, POINTS = (DOCS.parent / "examples" / name for name in ("houses.csv", "points.csv"))
PAGES = {
    "bowl": fitline.explain("y ~ 0 + x", POINTS, solver=fitline.GradientDescent(0.1)),
    "contours": fitline.explain("price ~ area", HOUSES, solver=fitline.GradientDescent(0.4, standardize=True)),
}

fitline.save_chart(fitline.fit("price ~ area", HOUSES).plot(HOUSES), DOCS / "pictures" / "houses.png")
with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    for name, explanation in PAGES.items():
        explanation.save(path := Path(folder, "page.html"))
        page.goto(path.as_uri())
        page.locator(".charts").screenshot(path=DOCS / "pictures" / f"{name}.png")
