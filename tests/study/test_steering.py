"""The steering chapter's figures are those of editing each image, one at a time."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import sparse

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_core.probes import Linear
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study.experiments import steering

RNG = np.random.default_rng(0)
CLASSES = np.arange(60) % 4
TRUTH = np.eye(4, dtype=bool)[CLASSES]
CENTRES = RNG.normal(size=(4, 6))
X = (CENTRES[CLASSES] + RNG.normal(size=(60, 6))).astype("f4")


def scored(truth=TRUTH):
    data = SimpleNamespace(features=X, patients=np.arange(60), title="Mine")
    return ScoredRows(data, "test", np.arange(60), sparse.csr_array(truth), [])


def one_at_a_time(probe, directions, length, keep):
    seen = {"became": [], "ceased": [], "added_harm": [], "removed_harm": []}
    for c, direction in enumerate(directions):
        edit = length * direction / np.linalg.norm(direction)
        others = np.delete(np.arange(4), c)
        for x, own in zip(X[keep], CLASSES[keep], strict=True):
            logits = probe(np.array([x, x + edit, x - edit]))
            called = logits.argmax(axis=1) == c
            right = (others[logits[:, others].argmax(axis=1)] == own).astype(int)
            if own != c:
                seen["added_harm"].append(right[1] - right[0])
                seen["removed_harm"].append(right[2] - right[0])
            if own != c and not called[0]:
                seen["became"].append(called[1])
            if own == c and called[0]:
                seen["ceased"].append(not called[2])
    return {name: np.mean(values) for name, values in seen.items()}


@pytest.mark.parametrize("length", [0.7, 2])
def test_the_effects_are_those_of_a_naive_loop(length):
    probe, rows = Linear(CENTRES.T, -(CENTRES**2).sum(axis=1) / 2), scored()
    directions = (CENTRES + np.random.default_rng(1).normal(size=(4, 6))) * [[1], [9], [0.1], [3]]
    found = steering.effects(probe, rows, TRUTH, directions, length)
    assert 0 < found["became"][0] < 1 and 0 < found["ceased"][0] < 1
    for replicate in (0, 5):
        wanted = one_at_a_time(probe, directions, length, rows.masks[replicate])
        assert {name: own[replicate] for name, own in found.items()} == pytest.approx(wanted)


def test_a_classes_atom_is_its_most_raised_at_unit_length():
    """Atom 4 is larger on every row, and atom 5 is a short copy of 0 with a large code."""
    x = np.c_[TRUTH, np.full(60, 9)].astype("f4")
    encoder = torch.cat([torch.eye(5), 10 * torch.eye(5)[:1]])
    decoder = torch.cat([2 * torch.eye(5), 0.01 * torch.eye(5)[:1]])
    biases = {"encoder_bias": torch.zeros(6), "decoder_bias": torch.ones(5)}
    dictionary = Dictionary(encoder=encoder, decoder=decoder, k=None, **biases)
    np.testing.assert_allclose(steering.class_atoms(dictionary, x, TRUTH), decoder[:4])


def test_the_difference_of_means_is_against_all_other_rows():
    wanted = [X[c == CLASSES].mean(axis=0) - X[c != CLASSES].mean(axis=0) for c in range(4)]
    np.testing.assert_allclose(steering.raised(X, TRUTH), wanted, atol=1e-6)


@pytest.mark.parametrize("row", [[0, 0, 0, 0], [1, 1, 0, 0]])
def test_a_row_without_exactly_one_class_is_refused(row):
    with pytest.raises(HarpError, match="each row of Mine to have one class"):
        steering.one_class_each(scored(np.r_[[row], TRUTH[1:]]), np.arange(4))
