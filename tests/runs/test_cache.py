"""A cached result is reused until its data or settings change, and never after."""

import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from synthetic import PARENTS, write_ontology

from harp_core import HarpError
from harp_core.settings import Settings
from harp_tools.runs import cache
from harp_tools.runs.cache import Entry
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import resolve
from harp_tools.study import arm


def key(parameters, method="harp", control=""):
    return Lab(resolve("open", parameters)).runs(arm(method, control=control))[0].entry.key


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
    settings = {field.name for field in fields(Settings)} - {"method", "precision", "parameters"}
    for name in (*settings, *embedding):
        old = getattr(base, name)
        words = {"reduction": "sum", "init": "torch", "head_init": "torch"}
        new = words.get(name) or (not old if isinstance(old, bool) else old + 1)
        keys.append(key(tiny | {name: new}, "supervised" if name == "lambda_c" else "harp"))
    keys += [key(tiny, "supervised"), key(tiny | {"min_support": 40}, "supervised")]
    keys.append(key(tiny | {"precision": "bfloat16"}))
    for change in ({}, {"anchor_rate": 0.1}, {"anchor_penalty": 2}, {"min_support": 40}):
        keys.append(key(tiny | change, "anchored"))
    assert len(set(keys)) == len(keys)


def test_settings_that_a_run_ignores_do_not(tiny):
    unused = {"min_support": 9, "seeds": 1, "beam_width": 3, "anchor_rate": 0.1, "umls_names": True}
    assert key(
        tiny | unused | {"precision": "float32", "lambda_c": 1, "retrieved": 3, "null_draws": 3}
    ) == key(tiny)
    assert key(tiny | {"sharpness": 1, "head_scale": 1}, "anchored") == key(tiny, "anchored")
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
        Entry("things", 1, build, "code").get()
    assert [Entry("things", n, build, "code").get()["x"].item() for n in (1, 1, 2)] == [2, 2, 3]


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
