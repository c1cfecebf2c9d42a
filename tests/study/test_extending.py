"""What a researcher adds from a notebook: a method, a metric, a parameter."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from harp_core import HarpError, losses, methods, metrics
from harp_core.settings import Settings
from harp_core.training import Trainer, train
from harp_tools.io.checkpoints import load_dictionary, load_trained
from harp_tools.study import Study, add_metric, arm
from harp_tools.train import train_dictionary


@pytest.fixture
def study(tiny):
    return Study("trial", tiny)


def dense_labels(source):
    return source.labels.toarray().astype("f4")


def predict_labels(batch):
    return (batch.project(batch.head) + batch.head_bias - batch.targets).square().mean()


def size(batch):
    return batch.codes.mean()


def test_a_method_written_from_the_equations_trains_as_harp_does(study):
    def term(batch):
        q = losses.place(batch.codes @ batch.head + batch.head_bias, 1.0)
        return losses.sample(q, batch.targets.means, batch.targets.mask, 1.0)

    methods.register("again", like="harp", term=term)
    for control in ("", "shuffled", "rewired"):
        ours, theirs = (study.run(arm(m, control=control, lambda_s=1)) for m in ("again", "harp"))
        torch.testing.assert_close(ours.trained.history, theirs.trained.history, equal_nan=True)


def test_a_method_gets_seeds_nulls_a_control_and_a_row_beside_the_papers(tiny):
    study = Study("trial", tiny | {"epochs": 30, "lr": 0.01})
    methods.register(
        "read", label="Reader", targets=dense_labels, term=predict_labels, head="sample"
    )
    arms = [arm("plain"), arm("read"), arm("read", control="shuffled")]
    study.score("table-1", arms)
    study.compare("table-1", arms[1:], against="plain")
    study.table("table-1", ["cfs", "cfs_null", "cfs_change", "cfs_p"], "With ours.")
    study.save()
    table = Path(os.environ["HARP_RESULTS"], "trial", "table-1.csv").read_text("utf-8")
    assert "\nReader," in table and '\n"Reader, shuffled targets",' in table and "22.3" in table
    assert len(set(study.by_seed("table-1", "cfs_null", method="Reader"))) == 2
    real, dealt = (study.run(one).trained.history[-4:, 2].mean() for one in arms[1:])
    assert real < 0.6 * dealt


def test_a_control_of_ones_own(study):
    controls = {"blank": lambda make, source: 0 * make(source)}
    methods.register(
        "read", targets=dense_labels, term=predict_labels, head="sample", controls=controls
    )
    assert set(methods.find("read").controls) == {"blank", "shuffled"}
    assert not study.run(arm("read", control="blank")).targets.any()


def test_other_targets_bring_neither_harps_controls_nor_its_retrieval(study):
    def drawn(source):
        return torch.randn(len(source.rows), 4)

    methods.register("drawn", like="harp", targets=drawn, term=predict_labels)
    assert set(methods.find("drawn").controls) == {"shuffled"}
    study.score("t", ["harp", "drawn"], "dw")
    assert study.records("t", metric="dw_own")["method"].tolist() == ["HARP"]
    first, second, stale = (study.run("drawn", split="train") for _ in range(3))
    assert torch.equal(first.targets, second.targets)
    methods.register("drawn", term=size)
    with pytest.raises(HarpError, match="has changed since"):
        _ = stale.targets


def test_a_random_term_follows_the_seed_and_leaves_torchs_generator_alone():
    methods.register("noisy", term=lambda batch: (batch.codes * torch.rand_like(batch.codes)).sum())
    x, s = np.random.default_rng(0).normal(size=(20, 4)), Settings(method="noisy", atoms=6, k=2)
    before, first = torch.get_rng_state(), train(x, s).dictionary.encoder
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(3)
    assert torch.equal(first, train(x, s).dictionary.encoder)


@pytest.mark.parametrize("use", [arm, lambda name: Settings(method=name), methods.find])
def test_an_unknown_method_is_an_error(use):
    with pytest.raises(HarpError, match=r"no method 'matrioshka'\. Use plain, .*register"):
        use("matrioshka")


@pytest.mark.parametrize(
    ("name", "parts", "message"),
    [
        ("harp", {"term": size}, "built-in"),
        ("mine", {}, "no term"),
        ("mine", {"loss": size}, "no part 'loss'"),
        ("mine", {"term": 3}, "must be functions"),
        ("mine", {"term": size, "like": "hrap"}, "no method 'hrap'"),
        ("mine", {"term": size, "head": "sample"}, "needs `targets`"),
        ("mine", {"term": size, "label": "HARP"}, "has the label"),
    ],
)
def test_a_faulty_entry_is_refused(name, parts, message):
    with pytest.raises(HarpError, match=message):
        methods.register(name, **parts)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"term": lambda batch: batch.codes.sum(0)}, "one number"),
        ({"term": lambda batch: 0.5}, "one number"),
        ({"term": lambda batch: batch.codes.sum().detach()}, "no gradient"),
        ({"term": size, "targets": lambda source: np.zeros(3)}, "one target for each"),
        ({"term": size, "targets": lambda source: source.labels}, "dense array"),
        ({"term": lambda batch: torch.nn.Linear(24, 1)(batch.codes).sum()}, "never be trained"),
        ({"targets": dense_labels}, "needs Anchors"),
        ({"term": size, "weight": "lambda"}, "weight is 'lambda'"),
    ],
)
def test_a_method_that_could_not_act_is_refused(study, parts, message):
    methods.register("mine", **parts)
    with pytest.raises(HarpError, match=message):
        study.train("mine")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.score("t", [arm("harp"), arm("harp", lambda_s=1)]), "same label"),
        (lambda s: s.score("t", "harp", "cfz"), "'cfz' cannot be scored"),
        (lambda s: s.score("t", "harp", "auroc", split="val"), "test rows only"),
        (lambda s: s.compare("t", arm("harp", seeds=1), against="plain"), "same seeds"),
        (lambda s: s.record("t", "cfz", 1), "no metric 'cfz'. Did you mean cfs"),
        (lambda s: s.record("t", "cfs", 1, metod="a"), "no field 'metod'"),
        (lambda s: s.table("t", ["cfs"], ""), "Score it first"),
        (lambda s: arm("harp", lamda_s=1), "Did you mean lambda_s"),
        (lambda s: arm("harp", sharpness=1), "same for all arms"),
        (lambda s: add_metric("cfs", len), "built-in"),
        (lambda s: add_metric("mine", len, format="two"), "format is 'two'"),
    ],
)
def test_a_slip_is_named(study, call, message):
    with pytest.raises(HarpError, match=message):
        call(study)


@pytest.mark.parametrize("control", ["", "shuffled"])
def test_one_call_gives_the_dictionary_codes_and_targets_that_belong_together(study, control):
    run = study.run(arm("harp", control=control), seed=1, split="train")
    again = Trainer(run.features, replace(run.trained.settings), targets=run.targets)
    again.epoch(), again.epoch()
    assert run.trained.settings.seed == 1
    assert torch.equal(again.result().dictionary.decoder, run.dictionary.decoder)
    assert (run.codes != run.dictionary.encode(run.features)).nnz == 0


def test_targets_follow_the_rows_whose_concepts_are_known(tiny, data_folder):
    lines = (data_folder / "rows.csv").read_text().splitlines()
    lines[150] = "r149,?,p74,test"
    (data_folder / "rows.csv").write_text("\n".join(lines))
    study = Study("trial", tiny)
    run = study.run("sample-euclidean")
    assert run.rows.tolist() == [n for n in range(140, 200) if n != 149]
    means = run.labels @ study.prototypes().numpy() / run.labels.sum(1).clip(1)[:, None]
    np.testing.assert_allclose(run.targets.means, means)
    assert study.run("plain").targets is None and len(study.run("anchored").targets.bias) == 7


def test_a_metric_gets_what_a_built_in_one_has(study):
    def cfs(run):
        return metrics.cfs(run.codes, run.labels[:, run.concepts]).mean()

    add_metric("again", cfs, header="CFS again", format=".1f", direction="lower", interval=True)
    study.score("t", ["plain", "harp"], "cfs", "again")
    ours, theirs = (study.records("t", metric=m).reset_index() for m in ("again", "cfs"))
    numbers = ["value", "low", "high", "spread"]
    np.testing.assert_allclose(ours[numbers], theirs[numbers])
    study.compare("t", "harp", "again", against="plain")
    assert study.value("t", "again_change") == pytest.approx(np.diff(ours["value"]).item())
    add_metric("many", lambda run: run.patients)
    with pytest.raises(HarpError, match="must return one number"):
        study.score("t", "plain", "many")


def test_a_typed_name_is_the_chapters_own_and_any_other_is_refused():
    namespace = {}
    exec(
        "k: int = 4\nrate: float = '2e-3'\nsizes: list[int] = '1, 2'\non: bool = 'false'", namespace
    )
    study = Study("extend", namespace)
    assert study.parameters == {"rate": 0.002, "sizes": [1, 2], "on": False}
    assert namespace["on"] is False and study.preset.k == 4
    study.save()
    about = json.loads(Path(os.environ["HARP_RESULTS"], "extend", "settings.json").read_text())
    assert about["parameters"] == study.parameters
    assert about["command"].endswith("-p k 4 -p rate 0.002 -p sizes 1,2 -p on False")
    with pytest.raises(HarpError, match=r"no parameter 'rat'.*needs a type"):
        Study("trial", namespace | {"rat": 1.5})
    exec("import torch\nweights: torch.Tensor = torch.ones(1)\nrate = 0.5", namespace)
    with pytest.raises(HarpError, match=r"rate was 0\.002"):
        study.train("plain")
    assert Study("again", namespace).parameters == study.parameters | {"rate": 0.5}
    with pytest.raises(HarpError, match="rate cannot be 'fast'"):
        Study("trial", namespace | {"rate": "fast"})


def test_a_method_trains_into_a_folder_and_resumes_only_as_itself(tiny, tmp_path):
    def run(epochs):
        return train_dictionary(tiny["data"], "mine", out, parameters=tiny | {"epochs": epochs})

    out = tmp_path / "out"
    methods.register("mine", term=size)
    assert [run(epochs).settings.epochs for epochs in (1, 2)] == [1, 2]
    methods.register("mine", term=lambda batch: batch.codes.sum())
    with pytest.raises(HarpError, match="differs in its method's code"):
        run(3)
    del methods.TABLE["mine"]
    assert load_dictionary(out).k == tiny["k"]
    with pytest.raises(HarpError, match=r"^(?!.*damaged).*no method 'mine'.*register"):
        load_trained(out)
