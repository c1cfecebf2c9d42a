"""The rule for `--out`, on its own. `tests/safety/test_out.py` holds every command to it."""

import json

import pytest

from harp_core import HarpError
from harp_tools.io.outputs import RECORD, Output, file_digest


def write(shape, path, text="first", kind="audit", **options):
    """Write through the rule, and give the file that holds `text`."""
    with getattr(Output(path, kind, **{"origin": "a"} | options), shape)() as draft:
        (draft if shape == "file" else draft / "a.txt").write_text(text)
    return path if shape == "file" else path / "a.txt"


shapes = pytest.mark.parametrize("shape", ["file", "folder"])


@shapes
@pytest.mark.parametrize("origin", ["a", None], ids=["same inputs", "no results"])
def test_our_own_unedited_output_is_replaced(tmp_path, shape, origin):
    write(shape, tmp_path / "out", origin=origin)
    assert write(shape, tmp_path / "out", "second").read_text() == "second"


@shapes
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"origin": "b"}, "other inputs"),
        ({"origin": None}, "other inputs"),
        ({"kind": "model"}, "not an earlier model"),
        ({"reads": ["out"]}, "an input"),
        ({"reads": ["link"]}, "an input"),
    ],
)
def test_other_work_is_refused_unless_overwritten(tmp_path, monkeypatch, shape, change, message):
    monkeypatch.chdir(tmp_path)
    written = write(shape, out := tmp_path / "out")
    (tmp_path / "link").symlink_to(written)
    with pytest.raises(HarpError, match=f"{message}.*--overwrite"):
        write(shape, out, "second", **change)
    assert written.read_text() == "first"
    assert write(shape, out, "second", overwrite=True, **change).read_text() == "second"


@shapes
def test_an_edit_of_the_same_length_is_kept(tmp_path, shape):
    (written := write(shape, tmp_path / "out")).write_text("First")
    with pytest.raises(HarpError, match="edited"):
        write(shape, tmp_path / "out", continues=True)
    assert written.read_text() == "First"


def test_a_users_file_is_refused_but_an_empty_one_is_not(tmp_path):
    (out := tmp_path / "out").touch()
    write("file", out)
    (mine := tmp_path / "mine").write_text("mine")
    with pytest.raises(HarpError, match="not an earlier"):
        write("file", mine)
    assert mine.read_text() == "mine"


def test_overwriting_drops_our_old_files_and_keeps_the_users(tmp_path):
    with Output(out := tmp_path / "out", "audit").folder() as draft:
        for name in ("old/a.png", "mixed/a.png"):
            (draft / name).parent.mkdir()
            (draft / name).write_text("ours")
    (out / "mixed/mine.txt").write_text("mine")
    write("folder", out, overwrite=True)
    found = sorted(path.relative_to(out).as_posix() for path in out.rglob("*"))
    assert found == [RECORD, "a.txt", "mixed", "mixed/mine.txt"]


def test_an_earlier_releases_folder_is_only_continued(tmp_path):
    write("folder", out := tmp_path / "out")
    (out / RECORD).write_text(json.dumps({"kind": "audit", "names": ["a.txt"]}))
    with pytest.raises(HarpError, match="earlier release"):
        write("folder", out)
    assert write("folder", out, "second", continues=True).read_text() == "second"


def test_a_folders_digest_follows_its_content_and_not_its_place(tmp_path):
    for name, text in [("a", "x"), ("b", "x"), ("c", "y")]:
        write("folder", tmp_path / name, text, origin=name)
    a, b, c = (file_digest(tmp_path / name) for name in "abc")
    assert a == b != c


def test_an_edit_between_two_saves_of_one_run_is_kept(tmp_path):
    with Output(out := tmp_path / "out", "audit").claimed():
        (written := write("folder", out)).write_text("mine")
        with pytest.raises(HarpError, match="edited"):
            write("folder", out)
    assert written.read_text() == "mine"
