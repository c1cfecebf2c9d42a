"""The audit's page, as text and in a real browser."""

from base64 import b64decode
from dataclasses import replace
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from browser import chromium, visit
from PIL import Image

from harp_tools.audit import page
from harp_tools.audit.result import Audit
from harp_tools.io import images

HTML = '</title></script><img src="x.png" onerror="document.title=1"> & {{ 7*7 }}'
FORMULA = "=SUM(A1:A9)"
LONG = "silent" * 20
NAN = np.nan


def table(columns, rows):
    return pd.DataFrame(rows, columns=columns.split())


@pytest.fixture
def audit(tmp_path):
    front, side = tmp_path / "front.jpg", tmp_path / "side.png"
    Image.new("RGB", (400, 300), (200, 0, 0)).save(front, comment="Jane Doe")
    Image.new("L", (300, 400), 128).save(side)
    (tmp_path / "broken.png").write_text("not an image")
    return Audit(
        title=f"Audit {HTML}",
        concepts=table(
            "concept support patients cfs cfs_low cfs_high cfs_null atoms_to_inspect inspect_status"
            " inspect_auroc reference_auroc probe_auroc ablated_auroc random_ablated_auroc",
            [
                ("effusion", 1200, 900, 100, 90, 110, 125, 3, "reached", 0.86, 0.9, 0.88, 0.6, 0.8),
                (LONG, 30, 30, NAN, NAN, NAN, 50, NAN, "", *[NAN] * 5),
                (HTML, 200, 150, 9, 8, 10, 10, NAN, "never reached", 0.6, 0.8, *[NAN] * 3),
                (FORMULA, 90, 80, 22, NAN, NAN, 20, 12, "reached", 0.7, 0.72, *[NAN] * 3),
            ],
        ),
        atoms=table("concept atom share fires_with fires_without", [("effusion", 7, 0.4, 0.9, 0)]),
        examples=table(
            "concept atom id activation has_concept image",
            [
                ("effusion", 7, HTML, 3.5, True, f"{front}|{side}"),
                ("effusion", 7, "s2", 2.5, False, str(tmp_path / "broken.png")),
                ("effusion", 7, "s3", 1.5, True, str(tmp_path / "gone.png")),
                ("effusion", 7, "s4", 0.5, True, ""),
                (HTML, 2, "s1", 1.0, True, str(front)),
            ],
        ),
        neighbours={"effusion": [HTML, "pleural disease"]},
        subgroups=table(
            "concept group support size cfs cfs_null",
            [("effusion", HTML, 700, 500, 95.5, 120), ("effusion", "F", 500, 500, NAN, NAN)],
        ),
        summary={"rows": 5000, "patients": 4000, "split": "test", "atoms": 256, "live": 200}
        | {"always_on": 3, "fvu": None, "scaling": HTML},
        warnings=[f"Most atoms are dead. {HTML}"],
    )


def test_the_page_says_what_was_found(audit):
    text = page.render(audit)
    assert text.index("Most atoms are dead") < text.index("holds row ids and images")
    for words in (
        "<b>100.0</b> (interval 90.0 to 110.0), against 125.0",
        "CFS is <b>undefined</b>",
        "<b>never reached</b>",
        "from 0.88 to 0.60; switching off as many random atoms takes it to 0.80",
        "Below the line: 2 of 3",
        "the lowest is −20.0%, for effusion",
        "pleural disease",
        "<td>700</td><td>500</td><td>95.5</td>",
    ):
        assert words in text


def test_each_image_is_decoded_and_stored_once(audit, monkeypatch):
    read, original = [], images.read_image
    monkeypatch.setattr(page, "read_image", lambda path: read.append(path) or original(path))
    text = page.render(audit)
    assert len(read) == len(set(read)) == 4
    jpegs = [b64decode(part.split('"')[0]) for part in text.split("base64,")[1:]]
    assert [Image.open(BytesIO(jpeg)).size for jpeg in jpegs] == [(128, 96), (96, 128)]
    assert b"Jane Doe" not in jpegs[0]
    assert text.count("<use ") == 3


def test_unreadable_images_become_notes_that_name_no_folder(audit, tmp_path):
    text = page.render(audit)
    assert "2 of 4 images could not be read" in text
    assert "Cannot read broken.png" in text and "Cannot read gone.png" in text
    assert str(tmp_path) not in text


def test_the_limit_on_images_spares_each_concepts_first_study(audit, monkeypatch):
    monkeypatch.setattr(page, "MAX_IMAGES", 2)
    examples = audit.examples.copy()
    front, side = examples.loc[0, "image"].split("|")
    examples.loc[[0, 4], "image"] = [front, side]
    text = page.render(replace(audit, examples=examples))
    assert text.count("<use ") == 2 and "2 of 4 images are left out" in text


def test_an_audit_with_nothing_defined_still_reads(audit):
    empty = {name: pd.DataFrame() for name in ("atoms", "examples", "subgroups")}
    text = page.render(replace(audit, concepts=audit.concepts[1:2], warnings=[], **empty))
    assert "nothing to plot" in text and "Warnings" not in text


def test_500_concepts_make_a_small_page(audit):
    def many(rows):
        first = rows[rows["concept"] == "effusion"]
        repeated = first.iloc[np.tile(np.arange(len(first)), 500)]
        return repeated.assign(concept=np.repeat([f"c{n}" for n in range(500)], len(first)))

    names = ("concepts", "atoms", "examples", "subgroups")
    text = page.render(replace(audit, **{name: many(getattr(audit, name)) for name in names}))
    assert text.count('class="concept"') == text.count("<circle") == 500
    assert len(text) < 2_000_000


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def file(audit, tmp_path):
    (tmp_path / "audit.html").write_text(page.render(audit), encoding="utf-8")
    return tmp_path / "audit.html"


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_labels_stay_text_and_thumbnails_show(browser, file, scheme):
    with visit(browser, file, color_scheme=scheme, viewport={"width": 360, "height": 740}) as seen:
        tab = seen.tab
        assert tab.title() == f"Audit {HTML}"
        assert tab.locator(".concept h2").all_inner_texts() == ["effusion", LONG, HTML, FORMULA]
        assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 1)
        assert "nan" not in tab.inner_text("main").lower().replace("dominant", "")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        paper = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        tab.locator("#concepts").get_by_role("link", name=HTML).click()
        shot = Image.open(BytesIO(tab.locator(":target .studies svg").screenshot()))
        assert shot.getpixel((64, 64))[:3] == pytest.approx((200, 0, 0), abs=8)
        assert seen.outside == seen.errors == []


@pytest.mark.slow
def test_the_keyboard_sorts_numbers_as_numbers_with_undefined_last(browser, file):
    with visit(browser, file) as seen:

        def press(name, column, key="Enter"):
            seen.tab.get_by_role("button", name=name, exact=True).press(key)
            return seen.tab.locator(f"#concepts tbody tr > :nth-child({column})").all_inner_texts()

        assert press("CFS", 4) == ["9.0", "22.0", "100.0", "undefined"]
        assert press("CFS", 4, "Space") == ["100.0", "22.0", "9.0", "undefined"]
        assert seen.tab.locator("[aria-sort=descending]").all_inner_texts() == ["CFS"]
        assert press("Studies", 2) == ["30", "90", "200", "1,200"]
        assert press("CFS against random", 6) == ["−20.0%", "−10.0%", "+10.0%", "undefined"]
        assert press("Atoms to inspect", 7) == ["3", "12", "not computed", "never reached"]
        assert press("Concept", 1) == [HTML, FORMULA, "effusion", LONG]
        assert seen.outside == seen.errors == []
