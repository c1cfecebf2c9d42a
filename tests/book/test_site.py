"""The published book, as a reader without a network meets it."""

import inspect
import pkgutil
import re
from functools import cache
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from book.sources import map_rows
from browser import chromium, visit
from bs4 import BeautifulSoup

from harp_tools.io.files import bundled
from harp_tools.study.book.site import build_site, chapter_names

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
SURVEY = """async () => {
  await window.MathJax?.startup?.promise;
  const all = selector => [...document.querySelectorAll(selector)];
  return {
    equations: all("article .math").length,
    unrendered: all("article .math").filter(m => !m.querySelector("svg")).length
      + all("[data-mml-node=merror]").length,
    images: all("article img").map(image => [image.naturalWidth, image.alt]),
    links: all("a[href]").map(a => a.href),
    ids: all("[id]").map(element => element.id),
    tables: all("figure.harp-table").map(table => table.innerHTML),
    raw: all("table.dataframe, .output.stream, .output.stderr, .output.text_plain").length,
    overflow: document.documentElement.scrollWidth - innerWidth,
    text: document.querySelector("article").innerText,
  };
}"""


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    out = tmp_path_factory.mktemp("book")
    build_site(bundled(), out, out / "stage")
    return out / "html"


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="module")
def pages(browser, html):
    found = {}
    # The source pages share one layout, so the one with the longest name stands for all.
    source = max(html.glob("_modules/**/*.html"), key=lambda path: len(str(path)))
    with visit(browser, source, **PHONE) as seen:  # one tab, since a new one costs a process
        for path in [source, *html.glob("book/*.html"), *html.glob("book/chapters/*.html")]:
            seen.tab.goto(path.as_uri())
            found[path] = seen.tab.evaluate(SURVEY) | {"faults": seen.outside + seen.errors}
            seen.outside.clear()
            seen.errors.clear()
    assert len(found) > len(chapter_names(bundled()))
    return found


def failing(pages, key):
    return {path.name: page[key] for path, page in pages.items() if page[key]}


def test_nothing_is_fetched_from_outside_and_no_script_fails(pages):
    assert failing(pages, "faults") == {}


def test_equations_render(pages):
    assert sum(page["equations"] for page in pages.values()) > 50
    assert failing(pages, "unrendered") == {}


def test_no_page_is_wider_than_a_phone_or_shows_raw_output(pages):
    assert failing(pages, "overflow") == failing(pages, "raw") == {}


def test_every_image_loads_and_has_its_text(pages):
    images = [image for page in pages.values() for image in page["images"]]
    assert len(images) > 20
    assert [(width, alt) for width, alt in images if not width or len(alt) < 20] == []


def test_every_link_and_anchor_leads_somewhere(pages, html):
    broken = set()
    for link in {urlsplit(link) for page in pages.values() for link in page["links"]}:
        target = html / url2pathname(link.path)
        anchors = ["", *pages[target]["ids"]] if target in pages else [link.fragment]
        if link.scheme == "file" and not (target.is_file() and link.fragment in anchors):
            broken.add(link.geturl())
    assert broken == set()


def test_each_table_has_its_downloads_and_each_chapter_its_parameters(pages):
    tables = [table for page in pages.values() for table in page["tables"]]
    assert len(tables) > 50
    assert [t for t in tables if not re.search(r'\.csv".*\.tex".*harp reproduce \w', t)] == []
    chapters = {path.stem: page for path, page in pages.items() if path.parent.name == "chapters"}
    listed = {
        name
        for name, page in chapters.items()
        if re.search(r"preset\s+open", page["text"].rpartition("Run this chapter")[2])
    }
    assert listed == set(chapter_names(bundled()))


@cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def check_link(html, href, name):
    """The link must end on the line at which Python itself finds the definition."""
    page, anchor = href.split("#")
    shown = parsed((html / "book" / page).resolve()).find(id=anchor)
    number, text = re.fullmatch(r"\s*(\d+)(.*)\n", shown.text).groups()
    owner, _, last = name.rpartition(".")
    assert re.match(rf"\s*(def |class |.*self\.)?{last}\b", text), name
    found = getattr(pkgutil.resolve_name(owner), last, None)
    found = getattr(found, "fget", None) or getattr(found, "func", found)
    if not (inspect.isroutine(found) or inspect.isclass(found)):
        found = pkgutil.resolve_name(owner)  # a field lies in its class
        if inspect.ismodule(found):  # and Python keeps no place for a constant
            return
    lines, first = inspect.getsourcelines(found)
    assert page == f"../_modules/{found.__module__.replace('.', '/')}.html", name
    assert int(number) >= first and lines[int(number) - first] == text + "\n", name


def test_every_object_of_the_api_links_to_its_definition(html):
    signatures = parsed(html / "book" / "api.html").select("dt.sig[id]")
    assert len(signatures) > 200
    for signature in signatures:
        check_link(html, signature.select_one("a:has(.viewcode-link)")["href"], signature["id"])


def test_every_function_of_the_map_links_to_its_definition(html):
    links = parsed(html / "book" / "map.html").select(".harp-map td:nth-child(3) a")
    assert [link.text for link in links] == [name for row in map_rows() for name in row[2]]
    for link in links:
        package = link["href"].split("/")[2].removesuffix(".html")
        check_link(html, link["href"], f"{package}.{link.text}")


def test_a_link_to_source_brings_its_line_into_view(browser, html):
    with visit(browser, html / "book" / "map.html", **PHONE) as seen:
        seen.tab.get_by_role("link", name="model.Model.forward").first.click()
        seen.tab.wait_for_url("**/_modules/**")
        assert "def forward(" in seen.tab.locator(":target").inner_text()
        top = "document.querySelector(':target').getBoundingClientRect().top"
        seen.tab.wait_for_function(f"{top} > 0 && {top} < innerHeight")


def test_search_finds_cfs(browser, html):
    with visit(browser, html / "index.html") as seen:
        seen.tab.wait_for_url("**/book/index.html")
        seen.tab.locator(".search-button__button:visible").first.click()
        seen.tab.keyboard.type("CFS")
        seen.tab.keyboard.press("Enter")
        seen.tab.wait_for_url("**/search.html?q=CFS")
        seen.tab.locator("ul.search a[href*='chapters/fragmentation.html']").first.wait_for()
        assert seen.outside == []
