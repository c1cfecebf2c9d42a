"""A real Chromium for tests of pages that must work offline."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

__all__ = ["Visit", "chromium", "out_of_sight", "visit"]

LOCAL = ("file:", "data:", "blob:")
# Without these, Chromium itself calls home.
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@dataclass
class Visit:
    tab: Any  # a Playwright page
    outside: list[str] = field(default_factory=list)  # requests that were blocked
    errors: list[str] = field(default_factory=list)  # script errors and policy violations


@contextmanager
def chromium() -> Iterator[Any]:
    """The browser that HARP_CHROMIUM names, or the one on PATH. Skips the test without one."""
    chosen = os.environ.get("HARP_CHROMIUM")
    names = [chosen] if chosen else ["chromium", "chromium-browser"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip(f"cannot find {names[0]}: put Chromium on PATH, or set HARP_CHROMIUM")
    api = pytest.importorskip("playwright.sync_api")
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=FLAGS) as browser,
    ):
        yield browser


def out_of_sight(tab: Any) -> list[str]:
    """The cells with text that are not drawn, or reach past their own width or the window's."""
    return tab.locator("tbody :is(th, td)").evaluate_all(
        """cells => cells.filter(cell => {
            const box = cell.getBoundingClientRect();
            const cut = cell.scrollWidth > cell.clientWidth + 1;
            return cut || !box.width || box.left < 0 || box.right > innerWidth;
        }).map(cell => cell.textContent.trim()).filter(Boolean)"""
    )


@contextmanager
def visit(browser: Any, file: Path, **options: Any) -> Iterator[Visit]:
    """Open a file in a fresh tab. The options are those of Playwright's `new_context`."""
    with browser.new_context(offline=True, **options) as context:
        seen = Visit(context.new_page())

        def block(route: Any) -> None:
            seen.outside.append(route.request.url)
            route.abort()

        def logged(message: Any) -> None:
            if message.type == "error":
                seen.errors.append(message.text)

        context.route(lambda url: not url.startswith(LOCAL), block)
        seen.tab.on("console", logged)
        seen.tab.on("pageerror", lambda error: seen.errors.append(str(error)))
        seen.tab.goto(file.resolve().as_uri())
        yield seen
