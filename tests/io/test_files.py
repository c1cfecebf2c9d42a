import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harp_core import HarpError
from harp_tools.io import files
from harp_tools.io.files import read_json, whole_file, write_json
from harp_tools.io.outputs import Output


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


def fill(path, name="a.txt"):
    with Output(path, "audit").folder() as draft:
        (draft / name).write_text(name)


def test_bundled_prefers_the_wheels_copy(tmp_path, monkeypatch):
    assert files.bundled("_toc.yml").is_file()
    (tmp_path / "_bundle").mkdir()
    monkeypatch.setattr(files.resources, "files", lambda package: tmp_path)
    assert files.bundled("data", "x") == tmp_path / "_bundle/data/x"


def test_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HARP_CACHE", str(tmp_path))
    assert files.cache_folder() == tmp_path
    monkeypatch.setenv("HARP_CACHE", "")
    assert "harp-core" in files.cache_folder().parts


def test_a_full_disk_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    with pytest.raises(HarpError, match=r"a\.txt.*No space"), whole_file(path) as draft:
        draft.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (path.read_text(), names(tmp_path)) == ("old", ["a.txt"])


def test_outputs_can_be_read_by_us_and_by_others(tmp_path):
    before = os.umask(0o022)
    try:
        write_json(tmp_path / "new/a.json", {"name": "Poincaré"})
        fill(tmp_path / "out")
    finally:
        os.umask(before)
    assert read_json(tmp_path / "new/a.json") == {"name": "Poincaré", "format_version": 1}
    assert (tmp_path / "new/a.json").stat().st_mode & 0o777 == 0o644
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o755


def test_our_folder_is_replaced_through_a_link_despite_litter_and_a_killed_runs_lock(tmp_path):
    fill(tmp_path / "out")
    (tmp_path / "out/.DS_Store").touch()
    (tmp_path / "out/.inner.harp.lock").touch()
    (tmp_path / "link").symlink_to(tmp_path / "out")
    fill(tmp_path / "link", "b.txt")
    assert names(tmp_path / "out") == [".harp.json", "b.txt"]
    assert names(tmp_path) == ["link", "out"]


def test_an_interruption_leaves_the_old_folder(tmp_path):
    fill(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt), Output(tmp_path / "out", "audit").folder():
        raise KeyboardInterrupt
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], [".harp.json", "a.txt"])


def test_folders_that_are_not_ours_are_refused(tmp_path, monkeypatch):
    fill(out := tmp_path / "out")
    (out / "notes.txt").touch()
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for path, message in [
        (tmp_path, "not empty"),
        (out, "notes.txt"),
        (out / "a.txt", "is a file"),
        (out / "a.txt/below", "not a folder"),
        (".", "working folder"),
    ]:
        with pytest.raises(HarpError, match=message):
            fill(path)


def test_a_file_saved_during_the_work_is_kept(tmp_path):
    fill(out := tmp_path / "out")
    with pytest.raises(HarpError, match="mine"), Output(out, "audit").folder():
        (out / "mine").touch()
    assert names(out) == [".harp.json", "a.txt", "mine"]


@pytest.mark.parametrize(("renames", "survivor"), [(1, "a.txt"), (2, "b.txt")])
def test_a_kill_during_the_swap_is_recovered(tmp_path, renames, survivor):
    fill(out := tmp_path / "out")
    script = f"""
import os, pathlib
from harp_tools.io.outputs import Output
done = []
def rename(self, target):
    done.append(os.rename(self, target))
    if len(done) == {renames}:
        os._exit(9)
pathlib.Path.rename = rename
with Output({str(out)!r}, "audit").folder() as draft:
    (draft / "b.txt").touch()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    Output(out, "audit").check()
    assert names(out) == [".harp.json", survivor]
    assert not list(tmp_path.glob("*previous"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 2}', "Upgrade"),
        ('{"format_version": "x"}', "unknown format"),
        ('{"a": [1,', "cut short"),
        ("[]", "JSON object"),
    ],
)
def test_bad_json(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(HarpError, match=rf"a\.json.*{message}"):
        read_json(tmp_path / "a.json")


def test_a_second_run_is_refused_until_the_first_ends_or_is_killed(tmp_path):
    fill(out := tmp_path / "out")
    (tmp_path / "link").symlink_to(out)
    script = (
        "from harp_tools.io.outputs import Output\n"
        f"with Output({str(out)!r}, 'audit').claimed(): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        with pytest.raises(HarpError, match=r"Another run is at work on .*link"):
            fill(tmp_path / "link", "b.txt")
        child.kill()
    assert names(out) == [".harp.json", "a.txt"]
    fill(out, "b.txt")
    assert names(tmp_path) == ["link", "out"]
    assert names(out) == [".harp.json", "b.txt"]


def test_a_claim_removes_the_drafts_of_its_own_path_only(tmp_path):
    with whole_file(tmp_path / "b.csv") as live:
        live.write_text("live")
        with files.drafting(tmp_path / "out") as abandoned:
            abandoned.mkdir()
            fill(tmp_path / "out")
            assert not abandoned.exists()
    assert (tmp_path / "b.csv").read_text() == "live"


def test_two_writers_of_one_file_do_not_share_a_draft(tmp_path):
    with whole_file(tmp_path / "a.txt") as first:
        first.write_text("first")
        with whole_file(tmp_path / "a.txt") as second:
            second.write_text("second")
    assert ((tmp_path / "a.txt").read_text(), names(tmp_path)) == ("first", ["a.txt"])


def test_a_reader_leaves_a_live_swap_alone(tmp_path):
    fill(out := tmp_path / "out")
    with Output(out, "audit").claimed(), ThreadPoolExecutor() as other:
        out.rename(tmp_path / ".out.harp-previous")
        other.submit(files.recover_folder, out).result()
        assert not out.exists()
