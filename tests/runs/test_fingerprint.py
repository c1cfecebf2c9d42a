"""A run's key follows the code that decides its weights, wherever that lives, and little else."""

import functools
import importlib
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.metrics import pairwise

from harp_core import losses, methods
from harp_core.settings import METHODS
from harp_tools.io.files import bundled, cache_folder
from harp_tools.runs import scores
from harp_tools.runs.fingerprint import Fingerprint
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import Study, arm

ALIGNED = {"harp", "sample-euclidean", "atom-euclidean", "atom-poincare"}
#: The methods that some edits to the files retrain, and the edits.
EDITS = {
    "nothing that counts": (
        set(),
        [
            ("harp_tools/runs/presets.py", "beam_width: int = 16", "beam_width: int = 4"),
            ("harp_core/settings.py", "atoms: int = 1024", "atoms: int = 512"),  # `tiny` gives it
            ("harp_core/pursuit.py", "beam_width: int = 16", "beam_width: int = 4"),
            ("harp_core/losses.py", "Equation 8 on", "The sample loss on"),
            ("harp_core/model.py", "        s, z = ", "        # A comment.\n\n        s, z = "),
            ("harp_core/metrics.py", "np.exp(entropy)", "2**entropy"),
        ],
    ),
    "the sample loss, a default that supervised uses, and a constant of the anchors": (
        {"harp", "sample-euclidean", "supervised", "anchored"},
        [
            ("harp_core/losses.py", "mask.sum().clamp(min=1)", "len(mask)"),
            ("harp_core/settings.py", "lambda_c: float = 0.1", "lambda_c: float = 0.2"),
            ("harp_core/anchors.py", "GAIN = 10.0", "GAIN = 5.0"),
        ],
    ),
}
KEYS = """
import json, sys
from harp_core.settings import METHODS
from harp_tools.study import Study, arm
lab = Study("trial", json.loads(sys.argv[1])).lab
print(json.dumps({m: lab.runs(arm(m))[0].entry.key for m in METHODS}))
"""


def keys(tiny, names=METHODS, **options):
    lab = Study("trial", tiny).lab
    return {name: lab.runs(arm(name, **options))[0].entry.key for name in names}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def runs_stored():
    return len(list(cache_folder().glob("runs/*.npz")))


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_retrains_the_runs_that_it_decides(tiny, tmp_path, edit):
    retrained, edits = EDITS[edit]
    for package in ("harp_core", "harp_tools"):
        shutil.copytree(bundled(package), tmp_path / package)
    for file, old, new in edits:
        text = (tmp_path / file).read_text("utf-8")
        assert old in text, file
        (tmp_path / file).write_text(text.replace(old, new), "utf-8")
    command = [sys.executable, "-c", KEYS, json.dumps(tiny)]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert changed(keys(tiny), json.loads(done.stdout)) == retrained


@pytest.mark.parametrize(
    ("name", "retrained"),
    [
        ("harp_core.losses.sample", {"harp", "sample-euclidean"}),
        ("harp_core.losses.prototype", {"atom-euclidean", "atom-poincare"}),
        ("harp_core.losses.concept", {"supervised"}),
        ("harp_core.poincare.distance", ALIGNED),
        ("harp_core.poincare.rescale", ALIGNED),
        ("harp_core._hyperboloid.Means.advance", ALIGNED),
        ("harp_core.ontology.Ontology.find", set(METHODS)),
        ("harp_tools.io.data.Data.labels", set(METHODS)),
        ("harp_core.embedding.membership", ALIGNED),
        ("harp_core.anchors.GAIN", {"anchored"}),
        ("harp_core._sparse._Decode.backward", set(METHODS)),
        ("harp_core.losses.sparsity", set(METHODS)),
        ("harp_core.model.Model.forward", set(METHODS)),
        ("harp_core.training.Trainer.epoch", set(METHODS)),
        ("harp_core.metrics.cfs", set()),
        ("harp_core.controls.constant", set()),
    ],
)
def test_a_function_replaced_in_a_kernel(tiny, monkeypatch, name, retrained):
    before = keys(tiny)
    with monkeypatch.context() as patch:
        patch.setattr(name, lambda *arguments: 0)
        assert changed(before, keys(tiny)) == retrained
    assert keys(tiny) == before


def test_a_run_with_a_replaced_loss_is_never_served_for_the_real_one(tiny, monkeypatch):
    study, real = Study("trial", tiny), losses.sample

    @functools.wraps(real)
    def negated(*arguments):
        return -real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(losses, "sample", negated)
        assert (study.run("harp").trained.history[:, 2] < 0).all()
    assert (study.run("harp").trained.history[:, 2] > 0).all()
    study.run("harp")
    assert runs_stored() == 2


def test_a_change_to_a_score_rescores_without_retraining(tiny, monkeypatch):
    lab = Study("trial", tiny).lab

    def cfs():
        return scores.fragmentation(lab, lab.runs(arm("plain"))[0], ScoredRows.of(lab))["cfs"]

    assert (cfs() > 1).all() and (cfs() > 1).all()
    assert len(list(cache_folder().glob("fragmentation/*.npz"))) == 1
    monkeypatch.setattr("harp_core.metrics.effective_atoms", lambda mass: 0 * mass.sum(-1))
    assert not cfs().any() and runs_stored() == 1


USER = '''
import torch
import helper
from harp_core import methods

FLOOR, CHOSEN = 0.1, "one"
SCALES = [1.0, torch.tensor(2.0)]


class Penalty:
    power = 2

    def __init__(self, weight):
        self.weight = weight

    def __call__(self, batch, shift=0.0):
        """Words."""
        import late
        from package import inner

        global FLOOR
        FLOOR = max(FLOOR, getattr(helper, CHOSEN)() + inner.f())

        return self.weight * SCALES[1] * (helper.size(batch) + shift + late.C) ** self.power


methods.register("mine", term=Penalty(0.5))
'''
FILES = {"mine": USER, "helper": "def size(batch):\n    return batch.codes.mean()\n"}
FILES["helper"] += "def one():\n    return 7\n"
FILES |= {"late": "C = 1\n", "package/__init__": "", "package/leaf": "D = 5\n"}
FILES["package/inner"] = "def f():\n    from .leaf import D\n\n    return D\n"


@pytest.mark.parametrize(
    ("old", "new", "retrains"),
    [
        ("Words.", "Other words.", False),
        ("import helper", "import helper\n\nUNUSED = 1", False),
        ("mean()", "sum()", True),
        ("tensor(2.0)", "tensor(3.0)", True),
        ("power = 2", "power = 3", True),
        ("Penalty(0.5)", "Penalty(0.25)", True),
        ("shift=0.0", "shift=1.0", True),
        ("return 7", "return 9", True),
        ("D = 5", "D = 6", True),
        ("= 0.1", "= 0.2", True),
        ("C = 1", "C = 2", True),
        ('"mine",', '"mine", weight=2,', True),
    ],
)
def test_a_users_files(tiny, tmp_path, monkeypatch, old, new, retrains):
    def key(folder, old="", new=""):
        (folder / "package").mkdir(parents=True)
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            try:
                importlib.import_module("mine")
                return keys(tiny, ["mine"])
            finally:
                for name in FILES:
                    sys.modules.pop(name.replace("/", ".").removesuffix(".__init__"), None)

    assert (key(tmp_path / "a") != key(tmp_path / "b", old, new)) == retrains


def test_a_users_module_counts_whatever_its_folder_is_called(tmp_path, monkeypatch):
    (folder := tmp_path / "my-packages").mkdir()
    (folder / "scaling.py").write_text("FACTOR = 1\n")
    monkeypatch.syspath_prepend(folder)
    scaling = importlib.import_module("scaling")
    before = Fingerprint(lambda: scaling.FACTOR).digest
    scaling.FACTOR = 2
    assert Fingerprint(lambda: scaling.FACTOR).digest != before


def test_a_loss_that_is_chosen_by_name_counts(tiny, monkeypatch):
    chosen = "prototype"
    methods.register("named", term=lambda batch: getattr(losses, chosen)(batch.codes))
    before = keys(tiny, ["named"])
    monkeypatch.setattr(losses, chosen, None)
    assert keys(tiny, ["named"]) != before


def test_a_users_method_rescores_no_other(tiny):
    study = Study("trial", tiny | {"seeds": 1})
    study.score("t", "plain")
    before = set(cache_folder().glob("*/*.npz"))
    methods.register("mine", term=lambda batch: batch.codes.mean())
    study.train("mine")
    study.score("t", "plain")
    assert [path.parent.name for path in set(cache_folder().glob("*/*.npz")) - before] == ["runs"]


def test_labels_from_replaced_code_do_not_outlast_it(tiny, monkeypatch):
    lab = Study("trial", tiny).lab
    with monkeypatch.context() as patch:
        patch.setattr("harp_core.ontology.Ontology.find", lambda self, label: 0)
        assert set(lab.labels(lab.data).matrix.indices) == {0}
    assert (lab.labels(lab.data).matrix != lab.data.labels(lab.ontology).matrix).nnz == 0


def test_a_term_that_calls_another_method_follows_it(tiny, monkeypatch):
    methods.register("twice", like="harp", term=lambda batch: 2 * methods.find("harp").term(batch))
    before = keys(tiny, ["twice", "plain"])
    monkeypatch.setattr(losses, "sample", None)
    assert changed(before, keys(tiny, ["twice", "plain"])) == {"twice"}


def test_every_setting_counts_for_a_users_method_and_other_methods_do_not(tiny):
    methods.register("a", term=lambda batch: batch.settings.lambda_c * batch.codes.mean())
    before = keys(tiny, ["a", "harp"])
    assert changed(before, keys(tiny, ["a", "harp"], lambda_c=2)) == {"a"}
    methods.register("b", term=lambda batch: batch.codes.sum())
    assert keys(tiny | {"seeds": 5}, ["a", "harp"]) == before


def test_a_notebooks_term_has_one_key_whatever_its_cells_file_and_line(tiny):
    def key(cell, file):
        namespace = {"__name__": "__main__"}
        exec(compile(cell, file, "exec"), namespace)
        methods.register("mine", term=namespace["term"])
        return keys(tiny, ["mine"])

    cell = "levels = 4\ndef term(batch):\n    return batch.codes.mean() / levels"
    assert key(cell, "kernel-1/1.py") == key(f"\n\n{cell}", "kernel-2/7.py")
    assert key(cell, "kernel-1/1.py") == key(f"{cell}\ncodes = 'an unrelated variable'", "2.py")
    assert key(cell, "kernel-1/1.py") != key(cell.replace("4", "3"), "kernel-1/1.py")


def test_a_term_may_keep_a_log_and_a_count(tiny):
    study, log, state, calls = Study("trial", tiny), [], {"steps": 0, "weight": 1}, 0

    def term(batch):
        nonlocal calls
        calls, state["steps"] = calls + 1, state["steps"] + 1
        log.append(len(batch.x))
        return state["weight"] * batch.codes.mean() * study.preset.lambda_s

    methods.register("logged", term=term)
    for _ in range(2):
        study.score("t", "logged")
    assert sum(log) == 120 * 2 * 2 and runs_stored() == 2  # rows × epochs × seeds
    state["weight"] = 2
    study.score("t", "logged")
    assert runs_stored() == 4


class Scaled:
    def __init__(self, function, weight):
        functools.update_wrapper(self, function)
        self.weight, self.log = weight, []

    def __call__(self, batch):
        self.log.append(len(batch.x))
        return self.weight * self.__wrapped__(batch)


def test_an_object_counts_with_its_state_but_not_with_its_log(tiny):
    study = Study("trial", tiny)
    for weight in (1, 2):
        methods.register("mine", term=Scaled(lambda batch: batch.codes.mean(), weight))
        study.train("mine")
        study.score("t", "mine")
        assert runs_stored() == 2 * weight


def test_values_count_by_content():
    def digest(value):
        return Fingerprint(lambda: value).digest

    def made():
        torch.manual_seed(0)
        cycle = []
        cycle.append(cycle)
        values = [1, 1.0, "1", {"a", "b"}, {"a"}, {"a": 1}, np.eye(2), np.eye(2, dtype="f4"), cycle]
        values += [torch.ones(2).bfloat16(), torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)]
        values += [functools.partial(max, 1), functools.partial(max, 2), torch.sin, torch.cos]
        values += [torch.no_grad()(lambda: 1), torch.no_grad()(lambda: 2), np.sin, np.cos]
        values += [torch.autocast("cpu", enabled=on)(changed) for on in (True, False)]
        values += [pairwise.cosine_similarity, pairwise.rbf_kernel]
        return [digest(value) for value in (*values, torch.nn.functional.relu, torch.nn.ReLU)]

    assert made() == made() and len(set(made())) == len(made())
    with open(os.devnull) as one, open(os.devnull) as other:  # noqa: PTH123
        assert digest(one) == digest(one) != digest(other)
