"""The book that `make book` built, as a reader without a network meets it."""

import inspect
import pkgutil
import re
from collections import Counter
from functools import cache
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pandas as pd
import pytest
from book.sources import map_rows
from browser import chromium, visit
from bs4 import BeautifulSoup

from harp_tools.book.site import api_modules, chapter_names
from harp_tools.io.files import bundled
from harp_tools.study.manifest import read_manifest

pytestmark = [pytest.mark.slow, pytest.mark.full_build]
PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
LONGEST = ("harp_tools.study", "harp_tools.ingest.ontology")
#: The text of each table that hides a cell beyond its edge, or shows one without its heading.
HIDING = """() => [...document.querySelectorAll("article table")].filter(table => {
  const fold = table.closest("details:not([open])");
  if (fold) (fold.open = true), fold.dispatchEvent(new Event("toggle"));
  const box = table.parentElement;
  const headless = table.tHead && !table.tHead.checkVisibility();
  const cells = [...table.querySelectorAll("tbody td")].filter(cell => cell.textContent.trim());
  const needed = cells.map(cell => headless ? cell.querySelector(".harp-label") : cell);
  return box.scrollWidth > box.clientWidth + 1 || !needed.every(part => part?.checkVisibility());
}).map(table => table.innerText.slice(0, 60))"""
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
    clipped: all(".prev-next-area a").filter(a => a.scrollWidth > a.clientWidth).length,
    shrunk: all(".harp-figure.wide:not(.harp-replaced) img")
      .map(image => image.clientWidth / image.naturalWidth),
    text: document.querySelector("article").innerText,
  };
}"""


@pytest.fixture(scope="module")
def html():
    built = bundled("_build", "html")
    assert built.is_dir(), "Run `make book` or `make read` first."
    return built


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
        modules = [html / "book" / "api" / f"{name}.html" for name in LONGEST]
        for path in [
            source,
            *modules,
            *html.glob("book/*.html"),
            *html.glob("book/chapters/*.html"),
        ]:
            seen.tab.goto(path.as_uri())
            found[path] = seen.tab.evaluate(SURVEY) | {"faults": seen.outside + seen.errors}
            seen.tab.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            found[path]["hiding"] = seen.tab.evaluate(HIDING)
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


def test_no_table_hides_a_cell_from_a_phone(pages):
    assert failing(pages, "hiding") == {}


@pytest.mark.parametrize(
    ("width", "scripts", "media"),
    [(375, False, "screen"), (1000, True, "screen"), (1280, False, "screen"), (700, True, "print")],
)
def test_nor_without_scripts_on_a_wider_screen_or_in_print(browser, html, width, scripts, media):
    options = {"viewport": {"width": width, "height": 700}, "java_script_enabled": scripts}
    with visit(browser, html / "search.html", **options) as seen:
        seen.tab.emulate_media(media=media)
        for name in ("claims", "collapse", "extend"):  # the verdicts, and the widest tables
            seen.tab.goto((html / "book" / "chapters" / f"{name}.html").as_uri())
            assert seen.tab.evaluate(HIDING) == []


def test_no_id_occurs_twice_on_a_page(pages):
    counts = {path.name: Counter(page["ids"]) for path, page in pages.items()}
    assert [(name, one) for name, ids in counts.items() for one in ids if ids[one] > 1] == []


def test_a_phone_shows_the_whole_titles_of_the_previous_and_next_page(pages):
    assert not failing(pages, "clipped")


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
    modules = api_modules(bundled("book", "api.md"))
    assert len(
        parsed(html / "book" / "api.html").select("table.autosummary td:first-child a")
    ) == len(modules)
    pages = (parsed(html / "book" / "api" / f"{module}.html") for module in modules)
    signatures = [signature for page in pages for signature in page.select("dt.sig[id]")]
    assert len(signatures) > 200
    assert [signature["id"] for signature in signatures if "~" in signature.text] == []
    for signature in signatures:
        href = signature.select_one("a:has(.viewcode-link)")["href"]
        check_link(html, href.removeprefix("../"), signature["id"])


def test_a_colon_does_not_split_the_description_of_an_attribute(html):
    page = BeautifulSoup((html / "book/api/harp_tools.audit.html").read_bytes(), "html.parser")
    about = page.find(id="harp_tools.audit.Audit.atoms").find_next_sibling("dd").get_text()
    assert "dominant atoms: concept, atom" in " ".join(about.split())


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


@pytest.mark.parametrize(
    ("term", "page"),
    [
        ("CFS", "fragmentation.html"),
        ("synset", "recovery.html"),
        ("target explained", "positive.html"),
        ("poincare", "geometry.html"),
        ("Table 1", "fragmentation.html#table-1"),
        ("Table 2", "transfer.html#table-2"),
    ],
)
def test_search_finds_a_terms_own_chapter_first(browser, html, term, page):
    with visit(browser, html / "index.html") as seen:
        seen.tab.wait_for_url("**/book/index.html")
        seen.tab.locator(".search-button__button:visible").first.click()
        seen.tab.keyboard.type(term)
        seen.tab.keyboard.press("Enter")
        seen.tab.wait_for_url("**/search.html?q=*")
        first = seen.tab.locator("ul.search a").first.get_attribute("href")
        assert f"chapters/{page}" in first and seen.outside == []


def test_search_neither_finds_nor_quotes_hidden_code(browser, html):
    page = (html / "book" / "chapters" / "fragmentation.html").read_text(encoding="utf-8")
    assert "axline" in page and "axlin" not in (html / "searchindex.js").read_text("utf-8")
    with visit(browser, html / "search.html") as seen:
        quoted = seen.tab.evaluate("page => Search.htmlToText(page)", page)
    assert "effective number" in quoted and "axline" not in quoted


def test_every_verdict_names_its_paper_and_links_to_a_table(html):
    chapters = html / "book" / "chapters"
    rows = parsed(chapters / "claims.html").select(".harp-verdicts tbody tr")
    assert len(rows) == len(pd.read_csv(bundled("book", "results", "claims", "verdicts.csv")))
    for row in rows:
        assert re.match("(HARP|HCEP|Ours): ", row.p.text) and row.td.select("a:not(.harp-term)")
        for link in row.select("a:not(.harp-term)"):
            page, anchor = link["href"].split("#")
            assert parsed(chapters / (page or "claims.html")).select_one(f".harp-table#{anchor}")


def test_no_line_of_the_map_lands_on_the_top_of_a_page(html):
    links = parsed(html / "book" / "map.html").select(".harp-map td:nth-child(2) a")
    assert len(links) > 50 and [a["href"] for a in links if "#" not in a["href"]] == []


def test_a_terms_first_use_links_to_the_glossary(html):
    links = parsed(html / "book" / "chapters" / "transfer.html").select("article a.harp-term")
    anchors = [link["href"].partition("glossary.html#")[2] for link in links]
    assert "term-CFS" in anchors and len(set(anchors)) == len(anchors)


def test_every_reference_is_cited(html):
    entries = bundled("book", "references.bib").read_text(encoding="utf-8").count("\n  title")
    assert len(parsed(html / "book" / "references.html").select(".citation")) == entries


def test_a_copied_command_has_no_prompt(browser, html):
    with visit(browser, html / "book" / "quickstart.html") as seen:
        seen.tab.evaluate("addEventListener('copy', e => window.copied = e.target.value)")
        seen.tab.locator(".highlight-console .copybtn").nth(1).click()
        lines = seen.tab.evaluate("window.copied").splitlines()
    assert [line.split()[0] for line in lines] == ["harp", "harp"]


def test_on_a_phone_figures_stay_legible(pages):
    assert min(ratio for page in pages.values() for ratio in page["shrunk"]) > 0.59  # 78 of 130 dpi


def test_a_card_says_whose_figure_each_is_and_becomes_a_row_where_it_fits(browser, html):
    with visit(browser, html / "book" / "chapters" / "transfer.html", **PHONE) as seen:
        row = seen.tab.locator("#table-2 tbody tr").first
        assert row.inner_text().split()[:4] == ["Corpus", "OpenI", "Method", "Plain"]
        assert seen.tab.locator("#table-2 td.paper").first.inner_text().startswith("Paper")
        seen.tab.set_viewport_size({"width": 1200, "height": 700})
        seen.tab.locator("#table-2 thead").wait_for()
        assert row.inner_text().split()[:2] == ["OpenI", "Plain"]


def test_the_explorer_shows_what_is_picked_and_has_a_static_twin(browser, html):
    page = html / "book" / "chapters" / "pictures.html"
    table = read_manifest(html / "book" / "results" / "fragmentation" / "manifest.csv")
    own = table.query(
        "table == 'concepts' and metric == 'cfs' and method == 'HARP' and seed == '0'"
    )
    with visit(browser, page, **PHONE) as seen:
        before = seen.tab.locator("#explorer svg").inner_html()
        seen.tab.get_by_label("Finding").first.select_option("opacity")
        seen.tab.get_by_label("Method").select_option("HARP")
        cfs = own.set_index("item")["value"]["opacity"]
        caption = seen.tab.locator("#explorer figcaption").inner_text()
        assert f"CFS is {cfs:.0f}," in caption and caption.startswith("HARP, seed 0:")
        assert seen.tab.locator("#explorer svg").inner_html() != before
        assert not seen.tab.locator("#mass").is_visible()
        seen.tab.locator("#explorer").get_by_role("link", name="Table 1").click()
        seen.tab.wait_for_url("**/fragmentation.html#table-1")
        seen.tab.go_back()
        seen.tab.locator("#explorer figcaption", has_text=caption).wait_for()
    with visit(browser, page, java_script_enabled=False) as seen:
        assert seen.tab.locator("#mass img").is_visible()
        assert not seen.tab.locator("#explorer").is_visible()


def test_the_reader_moves_scale_and_length_by_keyboard_and_after_back(browser, html):
    page = html / "book" / "chapters" / "number.html"
    table = read_manifest(html / "book" / "results" / "number" / "manifest.csv")
    own = table.query("table == 'grid-course' and dataset == 'OpenI, reduced'")
    own = own[own["item"].str.startswith("Scale 0.15: 2,")].set_index("method")["value"]
    wanted = [f"{own[method]:.0f}" for method in ("Plain", "HARP")]
    with visit(browser, page, **PHONE) as seen:
        values = seen.tab.locator("#course-explorer rect + text")
        seen.tab.get_by_label("Input scale").first.press("ArrowRight")
        seen.tab.locator("#course-explorer input").nth(1).press("ArrowLeft")
        assert values.all_text_contents()[:2] == wanted
        seen.tab.goto((html / "book" / "limits.html").as_uri())
        seen.tab.go_back()
        seen.tab.locator("#course-explorer output", has_text="0.15").wait_for()
        assert values.all_text_contents()[:2] == wanted
        assert not seen.tab.locator("#course-still").is_visible()
        seen.tab.emulate_media(media="print")
        assert seen.tab.locator("#course-still img").is_visible()
        assert not seen.tab.locator("#course-explorer").is_visible()
