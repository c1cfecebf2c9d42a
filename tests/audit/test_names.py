"""Names of atoms: the file of phrases, the search, the score and its chance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from towers import write_embedded, write_reader

from harp_core import HarpError
from harp_core.hierarchy import unit_rows
from harp_tools.audit import names
from harp_tools.audit.codes import check_codes
from harp_tools.audit.names import name_atoms, read_phrases
from harp_tools.audit.selection import Selection
from harp_tools.cli import harp
from harp_tools.ingest.encode.text import TextTower
from harp_tools.io.data import load_data
from harp_tools.io.progress import silent

CLEAN = ["red car", "café", "=1+1", "NA"]
N, WIDTH, PLANTED = 1200, 48, 12
PHRASES = [f"phrase {number}" for number in range(60)]
with_and_without_decoder = pytest.mark.parametrize("bare", [False, True])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it_gives_the_clean_phrases(tmp_path, encoding, end):
    lines = ["", " red \xa0car\t", "café", "  ", "Red Car", "=1+1", "café", "NA", ""]
    (tmp_path / "p.txt").write_bytes(end.join(lines).encode(encoding))
    assert read_phrases(tmp_path / "p.txt") == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no phrases"),
        (b"\xef\xbb\xbf \r\n\n", "no phrases"),
        (b"PK\x03\x04word/document.xml", "not plain text"),
        (b"{\\rtf1\\ansi cat}", "not plain text"),
        (np.random.default_rng(0).bytes(2000), "not plain text"),
        (b"".join(b"%d\n" % number for number in range(50_001)), "50,000 phrases"),
        (b"a" * (2**23 + 1), "8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "p.txt").write_bytes(content)
    with pytest.raises(HarpError, match=cause):
        read_phrases(tmp_path / "p.txt")


def planted(seed=0):
    """Codes, their atoms, features and phrases. Atom j lies along phrase j."""
    rng = np.random.default_rng(seed)
    atoms = unit_rows(rng.normal(size=(len(PHRASES), WIDTH)))
    z = rng.uniform(1, 2, (N, PLANTED)) * (rng.random((N, PLANTED)) < 0.1)
    features = z @ atoms[:PLANTED] + rng.normal(0.2, 0.1, (N, WIDTH))
    return z, atoms[:PLANTED], features.astype("f4"), unit_rows(atoms + 0.1)


def selected(on=None, patients=None):
    return Selection(
        sparse.csr_array(np.ones((N, 1), bool)),
        ["a"],
        patients=np.arange(N) if patients is None else patients,
        known=np.ones(N, bool),
        trained=np.zeros(N, bool),
        views=np.full(N, ""),
        split=np.repeat(["train", "test"], N // 2),
        groups=np.full(N, ""),
        on=on,
        min_support=1,
        probes=False,
        seed=0,
    )


def named(z, decoder, features, text, **options):
    selection = selected(**options)
    codes = check_codes(z, selection.known)
    return name_atoms(codes, decoder, features, selection, PHRASES[: len(text)], text)


@with_and_without_decoder
def test_planted_atoms_get_their_names_with_scipys_correlation_on_the_test_rows(bare):
    z, decoder, features, text = planted()
    table = named(z, None if bare else decoder, features, text)
    assert table.query("rank == 1")["name"].tolist() == PHRASES[:PLANTED]
    cosines = features @ text.T / np.linalg.norm(features, axis=1, keepdims=True)
    for row in table.itertuples():
        pair = z[N // 2 :, row.atom], cosines[N // 2 :, PHRASES.index(row.name)]
        assert row.score == pytest.approx(stats.pearsonr(*pair).statistic, abs=1e-4)
        assert row.score > row.chance > 0
    rescaled = named(z * np.logspace(-6, 6, PLANTED), None if bare else decoder, features, text)
    np.testing.assert_allclose(rescaled["score"], table["score"], atol=1e-4)


@with_and_without_decoder
@pytest.mark.parametrize("seed", [0, 1])
def test_one_in_twenty_names_of_a_random_dictionary_is_shown(bare, seed):
    _, _, features, text = planted(seed)
    decoder = unit_rows(np.random.default_rng(seed).normal(size=(400, WIDTH)))
    before = (features - features.mean(axis=0)) @ decoder.T
    z = before * (before >= np.sort(before)[:, -30, None])
    assert 0.02 < len(named(z, None if bare else decoder, features, text)) / (400 * 5) < 0.09


def test_the_search_never_sees_the_rows_that_score():
    z, _, features, text = planted()
    z[: N // 2] = np.roll(z[: N // 2], 1, axis=1)  # there, atom j fires with phrase j - 1
    assert named(z, None, features, text).query("rank == 1").empty


def test_bare_codes_with_every_row_scored_are_halved_by_patient():
    z, _, features, text = planted()
    table = named(z, None, features, text, on="all").query("rank == 1")
    assert table["name"].tolist() == PHRASES[:PLANTED]
    selection = selected("all", np.arange(N) // 4)
    rows, scored = names._rows(check_codes(z, selection.known), selection, search=True)
    assert scored.mean() == 0.5 and not set(rows[scored] // 4) & set(rows[~scored] // 4)


@with_and_without_decoder
def test_no_name_rests_on_fewer_than_ten_patients(bare):
    z, decoder, features, text = planted()
    patients = np.arange(N)
    for atom, people in ((0, 9), (1, 10)):
        z[z[:, 1 - atom] > 0, atom] = 0
        rows = N // 2 + np.flatnonzero(z[N // 2 :, atom])
        patients[rows] = rows[np.arange(len(rows)) % people]
    found = set(named(z, None if bare else decoder, features, text, patients=patients)["atom"])
    assert 0 not in found and 1 in found


@with_and_without_decoder
def test_dead_and_constant_atoms_get_no_name_and_one_phrase_is_enough(bare):
    z, decoder, features, text = planted()
    z[:, 1], z[:, 2] = 0, 0.7
    decoder = None if bare else decoder
    assert set(named(z, decoder, features, text)["atom"]) == set(range(PLANTED)) - {1, 2}
    assert named(z, decoder, features, text[:1])["atom"].tolist() == [0]
    assert named(0 * z, decoder, features, text).columns.tolist() == names.COLUMNS


def test_blocks_and_thinned_rows_give_the_same_names(monkeypatch):
    z, decoder, features, text = planted()
    whole = named(z, decoder, features, text)
    monkeypatch.setattr(names, "BLOCK_VALUES", 5 * len(PHRASES))
    parts = named(z, decoder, features, text)
    assert parts["name"].tolist() == whole["name"].tolist()
    np.testing.assert_allclose(parts[["score", "chance"]], whole[["score", "chance"]], atol=1e-4)
    monkeypatch.setattr(names, "MOST_ROWS", 400)
    thinned = named(z, decoder, features, text).query("rank == 1")
    assert thinned["name"].tolist() == PHRASES[:PLANTED]


def test_the_command_writes_names_as_text_and_keeps_the_rule_for_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phrases = ["=1 cat", "<b>dog", "red car", "tree", "a ship", "moon", "cat", "a", "red", "b"]
    (tmp_path / "p.txt").write_text("\n".join(phrases))
    encoder = f"{write_reader(tmp_path / 'model', width=128)} (embedding)"
    tower = TextTower(load_data(write_embedded("data", np.ones((N, 128)), encoder)))
    text, z = tower.embed(tower.tokens(phrases), silent), planted()[0][:, :2]
    noise = np.random.default_rng(0).normal(0, 0.1, (N, 128))
    features = z @ text[:2] + noise
    write_embedded("data", features, encoder, concepts=np.where(z[:, 0], "x", "y"))
    np.save("z.npy", z)

    def audit(options):
        words = f"audit data --codes z.npy --no-probes --out out {options}"
        harp.main(words.split(), standalone_mode=False)

    audit("--names p.txt")
    first = pd.read_csv("out/names.csv").query("rank == 1")
    assert first["name"].tolist() == ["'=1 cat", "<b>dog"]
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;dog" in page and "<b>dog" not in page and "agreement with itself" in page

    (tmp_path / "p.txt").write_text("\r\n\r\n".join(phrases * 2), encoding="utf-16")
    audit("--names p.txt")
    assert (tmp_path / "out/index.html").read_text(encoding="utf-8") == page
    (tmp_path / "p.txt").write_text("cat")
    with pytest.raises(HarpError, match="other inputs"):
        audit("--names p.txt")
    (tmp_path / "out/names.csv").write_text("cat")
    with pytest.raises(HarpError, match="an input of this command"):
        audit("--names out/names.csv")
    audit("--overwrite")
    assert not (tmp_path / "out/names.csv").exists()
