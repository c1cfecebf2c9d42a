"""Training and encoding on two workers: the same results as here, whatever befalls a worker."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from book.tiny_book import reproduce, write_book
from filelock import FileLock
from loopback import until
from models import write_images, write_tiny_model

from harp_core import HarpError
from harp_tools import book
from harp_tools.cluster import connect, cores
from harp_tools.ingest.encode import encode, shards
from harp_tools.runs import workers as sharing
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import resolve
from harp_tools.study import arm

pytestmark = pytest.mark.slow

ARMS = [arm("harp"), arm("atom-euclidean")]
#: Every way in which a chapter comes by a dictionary.
CHAPTER = """\
# %%
import os

import torch

from harp_tools.study.experiments import anchored_folds
from harp_tools.runs.scores import validation_curve
from harp_tools.study.experiments import planted
from harp_tools.study.chapter import Study
from harp_tools.study import arm

if os.environ["HARP_SCHEDULER"]:
    torch.optim.AdamW.step = None  # only the workers can train

# %% tags=["parameters"]
preset = "open"

# %%
study = Study("one", globals())
study.score("sweep", [arm("harp", control="shuffled"), arm("anchored")])
study.run("atom-poincare")
study.record("length", "fvu", float(validation_curve(study.lab, 3)[-1]))
anchored_folds.dictionaries(study, "folds", [3, 4])
planted.fragmentation(study, "planted", [planted.World(1, concepts=2, patients=40)])
study.save()
"""


@pytest.fixture
def cluster(running):
    return running.staff(2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"))


def test_the_manifest_equals_the_local_one(cluster, tiny, tmp_path, monkeypatch):
    root = write_book(tmp_path / "source")
    (root / "notebooks" / "one.py").write_text(CHAPTER)
    monkeypatch.setattr(book, "build_site", lambda *folders: None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARP_SCHEDULER", "not the option, so not heeded")
    relative = tiny | {"data": "data", "ontology": "t.obo"}
    for name, scheduler in {"there": cluster.address, "here": None}.items():
        monkeypatch.setenv("HARP_CACHE", f"{name}-cache")
        reproduce(["one"], parameters=relative, out=Path(name), scheduler=scheduler, root=root)
    for file in ("manifest.csv", "chapters/one.ipynb"):
        assert Path("there", file).read_text() == Path("here", file).read_text()
    assert "runs/" in Path("here", "manifest.csv").read_text()


def test_a_workers_error_arrives_as_itself(cluster, tiny, data_folder):
    table = data_folder / "rows.csv"
    table.write_text(
        "id,concepts,split\n" + "".join(f"r{n},unheard of,train\n" for n in range(200))
    )
    with pytest.raises(HarpError, match=r"\ANo label of .* 'unheard of'"):
        Lab(resolve("open", tiny), "cpu", cluster.address).prepare(ARMS)


def test_a_worker_that_reads_other_data_is_refused(cluster, tiny, data_folder):
    lab = Lab(resolve("open", tiny), "cpu", cluster.address)
    _ = lab.data.fingerprint
    table = data_folder / "rows.csv"
    table.write_text(table.read_text().replace("edema", "mass"))
    with pytest.raises(HarpError, match="reads other data"):
        lab.prepare(ARMS)


def test_a_run_that_lands_on_another_disk_is_noticed(cluster, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "cache_folder", lambda: tmp_path / "the worker's own")
    with pytest.raises(HarpError, match="it is not here"):
        Lab(resolve("open", tiny), "cpu", cluster.address).prepare([arm("plain", seeds=1)])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs workers without a GPU")
def test_the_workers_decide_the_device(cluster, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("harp_core._devices.choose_device", lambda name: torch.device("cuda"))
    assert Lab(resolve("open", tiny), "auto", cluster.address).device == "cpu"
    with pytest.raises(HarpError, match="no CUDA device on 2 of 2 workers"):
        book.reproduce(out=tmp_path / "out", device="cuda", scheduler=cluster.address)


@pytest.mark.skipif(cores() < 2, reason="needs two cores")
def test_a_job_runs_on_the_callers_threads_but_not_beyond_its_cores(cluster):
    before = torch.get_num_threads()
    try:
        with connect(cluster.address, print) as workers:
            for asked, given in ((1, 1), (2, 2), (cores() + 1, cores())):
                torch.set_num_threads(asked)
                assert list(workers.run([torch.get_num_threads])) == [(0, given)]
    finally:
        torch.set_num_threads(before)


def test_equal_jobs_each_get_their_result(cluster):
    with connect(cluster.address, print) as workers:
        jobs = [partial(abs, value) for value in (-1, -2, -1)]
        assert dict(workers.run(jobs)) == {0: 1, 1: 2, 2: 1}


def test_an_image_that_a_worker_cannot_see_is_not_called_unreadable(
    cluster, model, tmp_path, monkeypatch
):
    data = write_images(tmp_path / "data", 2)
    (data / "1.png").unlink()
    assert encode(data, encoder=model, scheduler=cluster.address).unreadable == 1
    picture = shards.read_image(data / "0.png")
    monkeypatch.setattr(shards, "read_image", lambda path, **how: picture)  # readable here
    with pytest.raises(HarpError, match=r"this machine reads.*1\.png.*shared folder"):
        encode(data, encoder=model, scheduler=cluster.address, overwrite=True)


def test_killing_a_worker_loses_no_shard(cluster, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, victim = os.path.relpath(model), next(iter(cluster.workers))

    def sabotage(message):
        if message.startswith("Encoding"):  # frozen, it is still handed shards
            cluster.workers[victim].send_signal(signal.SIGSTOP)
        elif victim in cluster.workers:
            held = cluster.client.processing()[victim]
            cluster.kill(victim)
            assert held

    monkeypatch.setattr("harp_tools.ingest.encode.SHARD_ROWS", 2)
    options = {"encoder": model, "device": "cpu", "pooling": "none"}
    encode(write_images("here", 7), **options)
    local, call = [], shards.Encoder.__call__
    monkeypatch.setattr(shards.Encoder, "__call__", lambda e, x: local.append(len(x)) or call(e, x))
    encode(write_images("there", 7), scheduler=cluster.address, progress=sabotage, **options)
    assert victim not in cluster.workers
    assert local == [1]  # one image gives the size, and the workers encode them all
    for file in ("features.npy", "features.json"):
        assert Path("there", file).read_bytes() == Path("here", file).read_bytes()


def test_a_local_run_shares_the_cache_and_a_killed_worker_loses_no_run(
    cluster, tiny, tmp_path, monkeypatch
):
    there, here = (Lab(resolve("open", tiny), "cpu", at) for at in (cluster.address, None))
    held = there.embedding().path.with_suffix(".lock")
    held.parent.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        with FileLock(held):  # each worker stops inside a run, holding that run's lock
            done = [pool.submit(there.prepare, ARMS)]
            until(lambda: len(list(held.parents[1].glob("runs/*.lock"))) == 2)
            cluster.kill(next(iter(cluster.workers)))
            done.append(pool.submit(here.prepare, ARMS))
        for future in done:
            future.result()
    theirs = [dict(np.load(run.entry.path)) for one in ARMS for run in there.runs(one)]
    monkeypatch.setenv("HARP_CACHE", str(tmp_path / "local"))
    ours = [run.entry.get() for one in ARMS for run in Lab(there.preset).runs(one)]
    np.testing.assert_equal(theirs, ours)
