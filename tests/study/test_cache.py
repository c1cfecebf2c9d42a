"""A cached result is reused until its data, settings or code change, and never after."""

import importlib.util
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from synthetic import PARENTS, write_ontology

from harp_core import HarpError
from harp_core.settings import Settings
from harp_tools.runs import cache
from harp_tools.runs.cache import Entry, code_digest
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import resolve
from harp_tools.study.measure import arm

STUDY = "harp_tools.study"


def key(parameters, method="harp", control=""):
    return Lab(resolve("open", parameters)).runs(arm(method, control=control))[0].entry.key


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Edits a copy of a module, which the cache reads in place of the real one."""
    copies, find_spec = {}, importlib.util.find_spec

    def edit(module, change=lambda text: text + "\nCHANGED = 1\n"):
        text = Path(find_spec(module).origin).read_text("utf-8")
        (path := tmp_path / f"{module}.py").write_text(change(text), "utf-8")
        copies[module] = importlib.util.spec_from_file_location(module, path)
        cache._parsed.cache_clear()

    monkeypatch.setattr(importlib.util, "find_spec", lambda m: copies.get(m) or find_spec(m))
    yield edit
    cache._parsed.cache_clear()


TRAINING = ("losses", "codes", "model", "training", "poincare", "embedding", "controls", "sampling")


@pytest.mark.parametrize(
    "module",
    [*(f"harp_core.{name}" for name in TRAINING), "harp_tools.io.data", f"{STUDY}.anchoring"],
)
def test_a_change_to_the_training_code_changes_the_key(tiny, edit, module):
    before = key(tiny)
    edit(module)
    assert key(tiny) != before


def test_comments_docstrings_and_presentation_do_not(tiny, edit):
    before, scoring = key(tiny), code_digest(f"{STUDY}.planted")
    for name in ("harp_core.losses", "harp_core.settings"):
        edit(name, lambda text: "# A comment.\n\n" + text.replace('."""', '. More words."""'))
    for name in ("chapter", "plots", "prose"):
        edit(f"{STUDY}.{name}")
    assert (key(tiny), code_digest(f"{STUDY}.planted")) == (before, scoring)


@pytest.mark.parametrize(
    ("module", "users"),
    [
        ("harp_core.metrics", "scores planted labelling"),
        ("harp_core.stats", "inspecting findings probing"),
        (f"{STUDY}.cohort", "scores probing inspecting findings folds labelling"),
        (f"{STUDY}.measure", "findings"),
        (f"{STUDY}.scores", "planted findings"),
        (f"{STUDY}.readout", "scores labelling"),
        (f"{STUDY}.posthoc", "labelling"),
        (f"{STUDY}.baselines", "comparison"),
        (f"{STUDY}.explain", "comparison"),
    ],
)
def test_a_change_to_the_scoring_code_rescores_without_retraining(tiny, edit, module, users):
    def digests():
        return {code_digest(f"{STUDY}.{name}") for name in users.split()}

    before, scoring = key(tiny), digests()
    edit(module)
    assert key(tiny) == before and not digests() & scoring


def test_another_geoopt_makes_another_embedding(tiny, monkeypatch):
    lab, version = Lab(resolve("open", tiny)), cache.version
    before = lab.embedding().key
    monkeypatch.setattr(cache, "_libraries", cache._libraries.__wrapped__)
    assert lab.embedding().key == before
    monkeypatch.setattr(cache, "version", lambda name: "9" if name == "geoopt" else version(name))
    assert lab.embedding().key != before


def test_every_setting_changes_the_key(tiny):
    base, keys = resolve("open", tiny), [key(tiny), key(tiny, "plain")]
    keys.append(key(tiny | {"reembed": True, "curvature": 2.0}))  # at c = 1 it changes nothing
    keys += [key(tiny, control=control) for control in ("shuffled", "constant", "rewired")]
    embedding = ["dimensions", "negatives", "embedding_epochs", "embedding_lr", "sharpness"]
    for name in {field.name for field in fields(Settings)} - {"method"} | set(embedding):
        old = getattr(base, name)
        new = "sum" if name == "reduction" else not old if isinstance(old, bool) else old + 1
        keys.append(key(tiny | {name: new}, "supervised" if name == "lambda_c" else "harp"))
    keys += [key(tiny, "supervised"), key(tiny | {"min_support": 40}, "supervised")]
    assert len(set(keys)) == len(keys)


def test_settings_that_a_run_ignores_do_not(tiny):
    assert key(tiny | {"min_support": 9, "seeds": 1}) == key(tiny)
    assert key(tiny | {"curvature": 2, "lambda_s": 1}, "plain") == key(tiny, "plain")


def test_the_content_of_the_inputs_counts_and_their_place_does_not(tiny, data_folder, tmp_path):
    keys = [key(tiny)]
    assert key(tiny | {"data": shutil.copytree(data_folder, tmp_path / "copy")}) == keys[0]
    x = np.load(data_folder / "features.npy")
    x[7, 3] += 0.001
    np.save(data_folder / "features.npy", x)
    keys.append(key(tiny))
    for old, new in (("edema", "mass"), (",val", ",train")):
        table = data_folder / "rows.csv"
        table.write_text(table.read_text().replace(old, new))
        keys.append(key(tiny))
    write_ontology(Path(tiny["ontology"]), PARENTS | {"mass": "device"})
    assert len({*keys, key(tiny)}) == 5


def test_an_entry_is_built_once_and_a_failure_leaves_none():
    calls = []

    def build():
        calls.append(None)
        if len(calls) == 1:
            raise KeyboardInterrupt
        return {"x": [len(calls)]}

    with pytest.raises(KeyboardInterrupt):
        Entry("things", 1, build).get()
    assert [Entry("things", n, build).get()["x"].item() for n in (1, 1, 2)] == [2, 2, 3]


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "text"])
def test_a_damaged_entry_says_which_file_to_delete(damage):
    entry = Entry("things", 1, lambda: {"x": np.zeros(500)})
    entry.fill()
    good = entry.path.read_bytes()
    flipped = good[:2000] + b"\1" + good[2001:]
    bad = {"empty": b"", "cut": good[:2000], "flipped": flipped, "text": b"not an archive"}
    entry.path.write_bytes(bad[damage])
    with pytest.raises(HarpError, match=f"{entry.path.name} is damaged. Delete it"):
        entry.get()
    entry.path.unlink()
    assert entry.get()["x"].shape == (500,)


def test_an_unusable_cache_names_the_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HARP_CACHE", str(tmp_path / "file"))
    with pytest.raises(HarpError, match="HARP_CACHE"):
        Entry("things", 1, lambda: {"x": 1}).get()
