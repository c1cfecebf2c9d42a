"""The scoring of HCEP's comparison, against scikit-learn."""

from functools import partial

import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid
from synthetic import write_photographs

from harp_tools.study import Study
from harp_tools.study.experiments import tradeoff
from harp_tools.study.experiments.tradeoff import FULL
from harp_tools.study.experiments.tradeoff_baselines import nearest_mean


def fit(task, train):
    tree = task.fit(train)
    return tree, {"Nearest class mean": partial(nearest_mean, tree=tree)}


def test_the_experiments_score_the_nearest_mean_as_scikit_learn_does(tmp_path):
    folder = write_photographs(tmp_path / "photographs", noise=0.5)
    study = Study("tradeoff", {"photographs": str(folder), "seeds": 1})
    (task,), found = tradeoff.load_tasks(study), []
    tradeoff.trade_off(study, "all", task, fit)
    tradeoff.few_shot(study, "few", task, fit, shots=2)
    test = task.rows("test")
    parent, true = np.array([p[0] if p else -1 for p in task.hierarchy.parents]), task.classes[test]
    for table, item, rows in (
        ("all", FULL, task.rows("train")),
        ("few", 2, tradeoff.few_rows(task, 2, seed=0)),
    ):
        guessed = NearestCentroid().fit(task.x(rows), task.classes[rows]).predict(task.x(test))
        found.append(np.mean([guessed == true, parent[guessed] == parent[true]]))
        ours = study.value(table, "precision", method="Nearest class mean", item=item)
        assert ours == pytest.approx(found[-1])
    assert found[0] != found[1]
    accuracy = np.mean(guessed == true)  # a leaf's code names its class
    assert study.value("few", "accuracy") == pytest.approx(accuracy)
