"""From miniature invented downloads to the whole `paper` book, by the manual's own commands."""

import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from downloads import write_chexpert, write_mimic, write_nih, write_openi
from models import write_tiny_model
from synthetic import TINY, write_photographs
from umls import write_umls

from harp_tools.book.site import chapter_names
from harp_tools.io.files import bundled

pytestmark = [pytest.mark.slow, pytest.mark.full_build]
#: The marker words of the invented reports and of the invented UMLS names.
SECRETS = ["zyxwv", "qwvut"]
#: These read no chest data of the user's, and `make book` has run them.
BUNDLED = {"pictures", "siglip", "recovery", "tradeoff", "classifier", "steering"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("route")
    writers = {"mimic": write_mimic, "chexpert": write_chexpert, "nih": write_nih}
    writers |= {"openi": write_openi, "umls": write_umls}
    given = {f"downloads/{name}": str(write(home / name)) for name, write in writers.items()}
    given["biomedclip"] = str(write_tiny_model(home / "model"))
    small = TINY | {"photographs": write_photographs(home / "photographs")}
    small["reduced"] = "false"  # as `number` tells those who hold MIMIC-CXR
    extra = {
        "--support": ["--min-support", "3"],
        "reproduce": [name for name in chapter_names(bundled()) if name not in BUNDLED]
        + [word for name, value in small.items() for word in ("-p", name, str(value))],
    }
    manual = bundled("book", "downloads.md").read_text(encoding="utf-8")
    route = re.search(r"```console\n(.*?)```", manual, re.S)[1]
    for line in re.findall(r"^\$ harp (.*)$", route, re.M):
        words = [given.get(word, word) for word in shlex.split(line, comments=True)]
        words += [word for key, more in extra.items() if key in words for word in more]
        command = [sys.executable, "-m", "harp_tools.cli", *words]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
    return home


def test_every_harp_table_is_made_from_the_downloads(home):
    manifest = pd.read_csv(home / "_build" / "manifest.csv", low_memory=False)
    assert {f"table-{n}" for n in range(1, 12)} <= set(manifest["table"])
    transfer = manifest.query("table == 'table-2' and metric == 'cfs'")
    assert set(transfer["dataset"]) == {"MIMIC-CXR", "CheXpert", "NIH", "OpenI"}
    assert transfer["value"].between(1, TINY["atoms"]).all()
    assert "MIMIC-CXR" in set(manifest.query("chapter == 'number' and table == 'grid'")["dataset"])
    assert set(manifest["preset"]) == {"paper, changed"}


def test_no_id_report_or_path_of_restricted_or_open_data_reaches_the_book(home):
    secrets = list(SECRETS)
    for corpus in ("mimic", "chexpert", "nih", "openi"):
        rows = pd.read_csv(home / "harp-data" / corpus / "rows.csv", dtype=str)
        names = {*rows["id"], *rows["patient"], *rows["image"]}
        secrets += [name for name in names if len(name) > 4]  # a shorter one is any number
    assert SECRETS[1] in (home / "harp-data" / "umls.obo").read_text()
    # Whole words, so that an id is not found among a figure's digits.
    pattern = re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, set(secrets)))})(?!\w)")
    files = [p for p in (home / "_build").rglob("*") if p.is_file() and "_static" not in p.parts]
    assert len(files) > 100
    with_paths = set()
    for path in files:
        text = re.sub(r"base64,[A-Za-z0-9+/=]+", "", path.read_text("utf-8", "replace"))
        assert not pattern.search(text), path
        if str(home) in text:
            with_paths.add(path.parent)
    # papermill's own notebooks record the parameters as they were typed.
    assert with_paths == {home / "_build" / "chapters"}
