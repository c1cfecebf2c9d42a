"""After a kill or a full disk, what was there is whole, and the next run gives the same bytes."""

import shutil
from functools import partial

import numpy as np
import pytest
from downloads import write_mimic
from faults import jobs
from faults.harness import KILLED, contents, run, some
from models import write_images, write_tiny_model
from synthetic import write_data, write_ontology

from harp_tools.io.files import recover_folder

pytestmark = pytest.mark.slow


def lay_out(name, root):
    """Write the job's inputs, and give the runs whose outputs may be found after a fault."""
    if name == "encode":
        write_tiny_model(root / "model")
        (write_images(root / "out", 5) / "3.png").write_text("damaged")
        return [partial(jobs.encode, pooling="mean")]
    if name == "prepare":
        write_mimic(root / "mimic", patients=6)
        return [partial(jobs.prepare, seed=0)]
    write_data(root / "data")
    if name == "audit":
        np.save(root / "codes.npy", np.load(root / "data/features.npy").clip(0))
        return [partial(jobs.audit, min_support=20)]
    write_ontology(root / "t.obo")
    return [partial(jobs.train, epochs=epochs) for epochs in (1, 2)]


class Case:
    def __init__(self, name, folder):
        self.name, self.job = name, getattr(jobs, name)
        self.root, self.start = folder / "root", folder / "start"
        self.states = []
        for earlier in lay_out(name, self.root):
            assert isinstance(run(earlier, self.root), list)
            self.states.append(self.output())
            if not self.start.exists():  # with no cache, so that filling it meets faults too
                shutil.copytree(self.root, self.start, ignore=shutil.ignore_patterns("cache"))
        self.reset()
        self.points = run(self.job, self.root)
        self.writes = [point for point, grows in enumerate(self.points) if grows]
        self.states.append(self.output())
        self.end = contents(self.root)
        assert self.states[0] != self.states[-1]

    def reset(self):
        shutil.rmtree(self.root)
        shutil.copytree(self.start, self.root)

    def output(self):
        return {k: v for k, v in contents(self.root / "out").items() if not k.startswith(".")}

    def check_whole(self, fault):
        recover_folder(self.root / "out")  # as every reader does
        found = self.output()
        if found in self.states:
            return
        # A DATA folder holds the user's files too, so ours are renamed into it one by one.
        assert self.name in ("encode", "prepare") and fault == "kill"
        assert all(any(state.get(k) == v for state in self.states) for k, v in found.items())
        assert "features.npy" not in found, "features lie beside another run's settings"

    def check_next_run(self):
        assert isinstance(run(self.job, self.root), list)
        assert contents(self.root) == self.end


@pytest.fixture(scope="module", params=["train", "encode", "prepare", "audit"])
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp(request.param))


def test_a_kill(case, subtests):
    for point in some(range(len(case.points)), 2):
        with subtests.test(point=point):
            case.reset()
            assert run(case.job, case.root, "kill", point) == KILLED
            case.check_whole("kill")
            case.check_next_run()


@pytest.mark.parametrize("fault", ["full", "limit"])
def test_a_full_disk(case, fault, subtests):
    new = [v for k, v in case.states[-1].items() if v != case.states[0].get(k)]
    *points, last = case.writes if fault == "full" else sorted({0, *(len(v) - 1 for v in new)})
    for point in [*some(points, 1), last]:  # at the last, the most is at stake
        with subtests.test(point=point):
            case.reset()
            outcome = run(case.job, case.root, fault, point)
            assert "No space left" in str(outcome) or "File too large" in str(outcome)
            assert not list(case.root.rglob(".harp-*"))
            case.check_whole(fault)
            case.check_next_run()
