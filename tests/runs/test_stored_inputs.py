"""A stored run resumes only if `harp.json` gets the inputs that release 0.1.0 gave it."""

import pytest

from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import resolve
from harp_tools.study import arm

DATA = {
    "data": "58682c090da2b240a988a9342a88a370de0dc64d5e3c323c65e17672e4876d6e",
    "encoder": "unknown encoder",
}
ONTOLOGY = {"ontology": "5010524da6f9dbe7ef5a"}
EMBEDDING = {
    "dimensions": 4,
    "edges_only": False,
    "embedding_epochs": 3,
    "embedding_lr": 0.12,
    "negatives": 3,
    "plain_rsgd": False,  # a folder that lacks it is read as this
    "reembed": False,
    "sharpness": 6.0,
}
CONCEPTS = ["effusion", "edema", "nodule", "mass", "catheter", "pacemaker"]
INPUTS = {
    "plain": {},
    "atom-euclidean": ONTOLOGY | EMBEDDING,
    "atom-poincare": ONTOLOGY | EMBEDDING,
    "sample-euclidean": ONTOLOGY | EMBEDDING,
    "harp": ONTOLOGY | EMBEDDING,
    "supervised": ONTOLOGY | {"reserved concepts": CONCEPTS},
    "anchored": {
        "reserved concepts": [*CONCEPTS, "(no concept)"],
        "anchor_penalty": 1.0,
        "anchor_rate": 0.22,
    },
}


@pytest.mark.parametrize("method", INPUTS)
def test_a_built_in_methods_inputs_are_as_released(tiny, method):
    preset = Lab(resolve("open", tiny)).runs(arm(method))[0].preset
    assert Lab(preset).run_inputs() == DATA | INPUTS[method]
