"""The audit's page, as text and in a real browser."""

import re
import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from browser import chromium, out_of_sight, visit
from PIL import Image
from scipy import sparse

from harp_tools.audit import audit as run_audit
from harp_tools.audit import examples, page, scatter
from harp_tools.audit.result import SUBGROUPS, Audit
from harp_tools.render import pages

HTML = '</title></script><img src="x.png" onerror="document.title=1"> & {{ 7*7 }}'
FORMULA = "=SUM(A1:A9)"
LONG = "silent" * 20
NAN = np.nan
PHONE = {"width": 360, "height": 740}


def table(columns, rows):
    return pd.DataFrame(rows, columns=columns.split() if isinstance(columns, str) else columns)


@pytest.fixture
def audit(tmp_path):
    front, side = tmp_path / "front.jpg", tmp_path / "side.png"
    Image.new("RGB", (1600, 1200), (200, 0, 0)).save(front, comment="Jane Doe")
    Image.new("L", (300, 400), 128).save(side)
    (tmp_path / "broken.png").write_text("not an image")
    concepts = {
        "concept": ["effusion", LONG, HTML, FORMULA],
        "support": [1200, 30, 200, 90],
        "patients": [900, 30, 150, 80],
        "cfs": [100, NAN, 9, 22],
        "cfs_low": [90, NAN, 8, 21],
        "cfs_high": [115, NAN, 10, 23],
        "cfs_null": [125, 50, 10, 20],
        "cfs_raw": 44.0,
        "atoms_to_inspect": [2, NAN, NAN, 1],
        "inspect_status": ["reached", "", "the reference is near chance", "reached"],
        "inspect_atoms": ["7|2", "", "", "2"],
        "inspect_auroc": [0.86, NAN, NAN, 0.41],
        "inspect_auroc_low": [0.8, NAN, NAN, 0.3],
        "inspect_auroc_high": [0.9, NAN, NAN, 0.52],
        "reference_auroc": [0.9, NAN, 0.69, 0.72],
        "reference_val_auroc": [0.9, NAN, 0.52, 0.7],
        "probe_auroc": [0.88, NAN, NAN, NAN],
        "ablated_auroc": [0.6, NAN, NAN, NAN],
        "random_ablated_auroc": [0.8, NAN, NAN, NAN],
        "follows": ["", "", "", "view"],
    }
    return Audit(
        title=f"Audit {HTML}",
        concepts=pd.DataFrame(concepts),
        atoms=table("concept atom share fires_with fires_without", [("effusion", 7, 0.4, 0.9, 0)]),
        selective=table(
            "concept atom counted",
            [("effusion", 7, True), ("effusion", 2, True), (FORMULA, 2, True)],
        ),
        profiles=table(
            "atom name fires typical", [(2, "(no concept)", 0.5, 1.0), (7, HTML, 0.1, 2.0)]
        ),
        detections=table(
            "atom concept named auroc low high fires_with fires_without",
            [
                (7, "effusion", True, 0.85, 0.8, 0.9, 0.9, 0),
                (2, "effusion", True, 0.4, 0.35, 0.45, 0.3, 0.5),
                (2, FORMULA, True, 0.41, 0.3, 0.52, 0.3, 0.5),
            ],
        ),
        tracks=table(
            "atom column value auroc low high share",
            [(2, "view", HTML, 0.97, 0.95, 0.99, 0.9), (7, "ward", "chance", 0.6, 0.4, 0.8, 0.5)],
        ),
        confounders=table(
            "atom concept column value auroc share", [(2, FORMULA, "view", HTML, 0.97, 0.9)]
        ),
        samples=table(
            "atom kind id activation concept has_concept image",
            [
                (7, "strong", HTML, 3.5, "effusion", True, str(front)),
                (7, "strong", "s2", 2.5, "effusion", False, str(tmp_path / "broken.png")),
                (7, "weak", "s3", 1.5, "effusion", True, str(tmp_path / "gone.png")),
                (7, "miss", "s4", 0.0, "effusion", True, str(side)),
                (2, "strong", "s1", 1.0, "effusion", True, str(side)),
            ],
        ),
        nearest=table("atom other cosine", [(7, 2, 0.5), (7, 99, 0.25)]),
        neighbours={"effusion": [HTML, "pleural disease"]},
        subgroups=table(
            SUBGROUPS,
            [("effusion", HTML, 700, 500, 95.5, 120, 90, 99), ("effusion", "F", 5, *[NAN] * 5)],
        ),
        summary={"rows": 5000, "patients": 4000, "split": "test", "atoms": 256, "live": 200}
        | {"always_on": 3, "fvu": None, "scaling": HTML, "encoder": "./tiny (embedding)"}
        | {"nearest_by": "activations", "unit_atoms": True},
        warnings=[f"Most atoms are dead. {HTML}"],
    )


def test_the_page_says_what_was_found(audit):
    text = page.render(audit)
    places = [text.index(w) for w in ("Of the 4 concepts, 1 can", "<b>null</b>", "atoms are dead")]
    assert places == sorted(places)
    for words in (
        "The clearest is effusion: atoms 7, 2, with a test AUROC of 0.86",
        "The furthest below random is effusion, by 20%, but it cannot be told apart from 1 other.",
        "<b>100.0</b> (interval 90.0 to 115.0), against 125.0",
        "CFS is <b>undefined</b>",
        "1, not confirmed",
        "near chance on validation rows",
        "0.69 on test rows, and 0.52 on validation rows",
        "(no concept)<td>to inspect<td>0.40 (0.35 to 0.45)<small>inverse",
        "to inspect; 40.0% of the activity",
        "more closely for so sparse an atom (90% of its firing)",
        "On the raw activations it is 44.0",
        "not selective",
        "95.5 (90.0 to 99.0)",
        "too few to score",
        "<dd>./tiny (embedding)</dd>",
        "pleural disease",
    ):
        assert words in text
    assert "ward" not in text
    assert set(re.findall('href="#([^"]+)"', text)) <= set(re.findall(' id="([^"]+)"', text))


def test_each_image_is_stored_once_or_noted_without_its_folder(audit, monkeypatch, tmp_path):
    read, original = [], pages.read_image
    monkeypatch.setattr(pages, "read_image", lambda path: read.append(path) or original(path))
    examples.write(audit.samples, tmp_path)
    assert len(read) == len(set(read)) == 4
    jpegs = [path.read_bytes() for path in (tmp_path / "examples").glob("*.jpg")]
    assert sorted(Image.open(BytesIO(jpeg)).size for jpeg in jpegs) == [(300, 400), (768, 576)]
    assert b"Jane Doe" not in b"".join(jpegs)
    text = (tmp_path / "examples/examples.js").read_text()
    assert "2 of 4 images could not be read" in text
    assert "Cannot read broken.png" in text and "Cannot read gone.png" in text
    assert str(tmp_path) not in text


def test_the_limit_on_images_spares_each_atoms_first_study(audit, monkeypatch, tmp_path):
    monkeypatch.setattr(examples, "MAX_IMAGES", 2)
    examples.write(audit.samples, tmp_path)
    assert pd.read_csv(tmp_path / "examples/samples.csv").groupby("atom").image.first().count() == 2
    assert "2 of 4 images are left out" in (tmp_path / "examples/examples.js").read_text()


def test_an_audit_with_nothing_defined_still_reads():
    text = page.render(run_audit(np.zeros((60, 4)), np.ones((60, 1)), ["all"], probes=False))
    assert "nothing to plot" in text and "The atoms" not in text


@pytest.fixture(scope="module")
def large():
    """500 concepts over 65,536 atoms, of which they name over 1,500."""
    rng, count = np.random.default_rng(0), 5000
    where = np.arange(count).repeat(32), rng.integers(65_536, size=count * 32)
    codes = sparse.csr_array((rng.random(count * 32), where), (count, 65_536))
    options = {"ids": [f"{n:x}" for n in rng.integers(2**62, size=count)], "probes": False}
    options["columns"] = {name: rng.integers(2, size=count) for name in ("view", "sex", "site")}
    names = [f"a finding with the number {v}" for v in range(500)]
    found = run_audit(codes, rng.random((count, 500)) < 0.02, names, **options)
    return found, page.render(found)


def test_500_concepts_make_a_small_page(large):
    found, text = large
    assert text.count('class="concept"') == text.count("<circle") == 500
    assert len(found.profiles) > 1500 and len(text.encode()) < 3_000_000


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def file(audit, tmp_path):
    (tmp_path / "audit.html").write_text(page.render(audit), encoding="utf-8")
    examples.write(audit.samples, tmp_path)
    return tmp_path / "audit.html"


@pytest.mark.slow
def test_the_page_shows_examples_only_while_their_folder_is_there(browser, file):
    with visit(browser, file) as seen:
        assert "miss s4" in seen.tab.locator("#atom-7 .studies").inner_text()
        assert seen.tab.locator("#privacy").is_visible()
    shutil.rmtree(file.with_name("examples"))
    with visit(browser, file) as seen:
        assert seen.tab.locator("img, .studies, #privacy:visible").count() == 0
        assert seen.tab.locator(".atom").count() == 2
        assert all("ERR_FILE_NOT_FOUND" in error for error in seen.errors)


@pytest.mark.slow
def test_every_atom_of_a_large_page_has_its_view(browser, large, tmp_path):
    found, text = large
    (tmp_path / "large.html").write_text(text, encoding="utf-8")
    examples.write(found.samples, tmp_path)
    with visit(browser, tmp_path / "large.html") as seen:
        seen.tab.locator(f"#atom-{found.profiles['atom'].iloc[-1]} .studies").wait_for()
        assert seen.tab.locator(".atom").count() == len(found.profiles) and seen.errors == []


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_labels_stay_text(browser, file, scheme):
    with visit(browser, file, color_scheme=scheme, viewport=PHONE) as seen:
        tab = seen.tab
        assert tab.title() == f"Audit {HTML}"
        assert tab.locator(".concept h2").all_inner_texts() == ["effusion", LONG, HTML, FORMULA]
        assert (tab.locator("img").count(), tab.locator("script").count()) == (3, 2)
        assert "nan" not in tab.inner_text("main").lower()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        paper = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        assert "effusion" in tab.locator("#plot .name").all_text_contents()
        assert seen.outside == seen.errors == []


@pytest.mark.slow
def test_the_keyboard_goes_from_a_concept_to_an_atom_its_image_and_back(browser, file):
    with visit(browser, file, viewport={"width": 1200, "height": 900}) as seen:
        tab = seen.tab
        tab.locator("#concepts").get_by_role("link", name="7", exact=True).press("Enter")
        assert tab.locator(":target h3").inner_text() == f"Atom 7: {HTML}"
        tab.locator(":target button").first.press("Enter")
        shot = Image.open(BytesIO(tab.locator("#large img").screenshot()))
        assert shot.width > 768
        assert shot.getpixel((400, 400))[:3] == pytest.approx((200, 0, 0), abs=8)
        tab.keyboard.press("Escape")
        tab.locator(":target").get_by_role("link", name="effusion").first.press("Enter")
        assert tab.locator(":target h2").inner_text() == "effusion" and seen.errors == []


@pytest.mark.slow
def test_at_no_width_is_a_column_out_of_sight_or_without_its_heading(browser, audit, tmp_path):
    audit.concepts.loc[0, "follows"] = LONG
    (tmp_path / "audit.html").write_text(page.render(audit), encoding="utf-8")
    with visit(browser, tmp_path / "audit.html") as seen:
        for width in (1400, 1089, 1088, 700, 375, 320):
            seen.tab.set_viewport_size({"width": width, "height": 700})
            assert out_of_sight(seen.tab) == [], width
        cells = seen.tab.locator("#concepts tbody tr").first.locator("td")
        drawn = cells.evaluate_all("all => all.map(e => getComputedStyle(e, ':before').content)")
        headings = seen.tab.locator("#concepts thead th").all_text_contents()[1:]
        assert drawn == [f'"{heading}"' for heading in headings]


@pytest.mark.slow
def test_shift_tab_never_puts_the_focus_under_the_heading(browser, large, tmp_path):
    (tmp_path / "large.html").write_text(large[1], encoding="utf-8")
    on_top = """() => {
        const box = document.activeElement.getBoundingClientRect();
        return document.elementFromPoint(box.x + 2, box.y + 2) === document.activeElement;
    }"""
    with visit(browser, tmp_path / "large.html", viewport={"width": 1089, "height": 400}) as seen:
        seen.tab.locator("#row-concept-40 a").focus()
        for _ in range(20):
            seen.tab.keyboard.press("Shift+Tab")
            assert seen.tab.evaluate(on_top)


@pytest.mark.slow
def test_back_closes_an_image_and_an_atom_leads_back_to_its_row(browser, file):
    with visit(browser, file, viewport=PHONE) as seen:
        tab = seen.tab
        tab.locator("#concepts").get_by_role("link", name="7", exact=True).click()
        for close in (tab.go_back, tab.get_by_role("button", name="Close").click):
            tab.locator("#atom-7 button").first.click()
            close()
            tab.locator("#large").wait_for(state="hidden")
            tab.wait_for_function("() => !history.state")
            assert tab.url.endswith("#atom-7")
        tab.go_back()
        assert tab.url.endswith("audit.html"), "a closed image leaves no step behind"
        tab.locator("#atom-7").get_by_role("link", name="Back to the table").click()
        assert tab.locator(":target th").inner_text() == "effusion" and seen.errors == []


@pytest.mark.slow
def test_in_print_nothing_sticks_or_is_cut_off(browser, file):
    with visit(browser, file, color_scheme="dark", viewport={"width": 700, "height": 900}) as seen:
        seen.tab.emulate_media(media="print")
        sticky = "all => all.filter(e => getComputedStyle(e).position == 'sticky').length"
        assert seen.tab.locator("*").evaluate_all(sticky) == 0
        assert seen.tab.evaluate("document.documentElement.scrollWidth") <= 700
        assert seen.tab.evaluate("getComputedStyle(document.body).color") == "rgb(27, 31, 36)"


@pytest.mark.slow
def test_the_keyboard_sorts_numbers_as_numbers_with_undefined_last(browser, file):
    with visit(browser, file) as seen:

        def press(name, column, key="Enter"):
            seen.tab.get_by_role("button", name=name, exact=True).press(key)
            return seen.tab.locator(f"#concepts tbody tr > :nth-child({column})").all_inner_texts()

        assert press("CFS", 4) == ["9.0", "22.0", "100.0", "undefined"]
        assert press("CFS", 4, "Space") == ["100.0", "22.0", "9.0", "undefined"]
        assert seen.tab.locator("[aria-sort=descending]").all_inner_texts() == ["CFS"]
        assert press("Rows", 2) == ["30", "90", "200", "1,200"]
        assert press("CFS against random", 6) == ["−20.0%", "−10.0%", "+10.0%", "undefined"]
        assert press("Atoms to inspect", 1)[0] == "effusion", "an unconfirmed 1 is not the best"
        assert press("Concept", 1) == [HTML, FORMULA, "effusion", LONG]
        assert seen.outside == seen.errors == []


def test_a_name_covers_no_point():
    points = [(200, 100, "the named one"), *((x, 101, "") for x in range(80, 390, 9))]
    ((left, base, _),) = scatter.labelled(points, 1)
    assert 200 < left < 215 and not 101 - 3 < base < 101 + scatter.HEIGHT
