"""The published book, as a reader without a network meets it."""

import re
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from browser import chromium, visit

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
    for path in sorted([*html.glob("book/*.html"), *html.glob("book/chapters/*.html")]):
        with visit(browser, path, **PHONE) as seen:
            found[path] = seen.tab.evaluate(SURVEY) | {"faults": seen.outside + seen.errors}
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


def test_search_finds_cfs(browser, html):
    with visit(browser, html / "index.html") as seen:
        seen.tab.wait_for_url("**/book/index.html")
        seen.tab.locator(".search-button__button:visible").first.click()
        seen.tab.keyboard.type("CFS")
        seen.tab.keyboard.press("Enter")
        seen.tab.wait_for_url("**/search.html?q=CFS")
        seen.tab.locator("ul.search a[href*='chapters/fragmentation.html']").first.wait_for()
        assert seen.outside == []
