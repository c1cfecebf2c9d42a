"""Each of HCEP's rules on a planted success and planted failures, and the figures behind them."""

import re
from typing import Optional

import jupytext
import numpy as np
import pandas as pd
import pytest
from synthetic import write_photographs

from harp_tools.io.files import bundled
from harp_tools.io.provenance import parse_encoder
from harp_tools.study.chapter import Study
from harp_tools.study.experiments import claims_hcep
from harp_tools.study.experiments.claims_hcep import MEAN, SIGNS
from harp_tools.study.experiments.classifier import NEAREST, WHITE
from harp_tools.study.experiments.recovery import REAL, SHUFFLED
from harp_tools.study.experiments.tradeoff import (
    BASELINES,
    BEAM,
    DENSE,
    EXACT,
    FULL,
    METRICS,
    POSITIVE,
    frontier,
)
from harp_tools.study.manifest import KEY

SCORED = [(table, metric) for table in ("trade-off", "few-shot") for metric in METRICS]
#: A world in which every claim holds, by a little.
FIGURES = {
    **{("conditions", m, REAL): 0.9 for m in ("nested", "disjoint")},
    **{("conditions", m, SHUFFLED): 0.69 for m in ("nested", "disjoint")},
    ("conditions", "cosine", REAL): 0.09,
    ("conditions", "cosine", SHUFFLED): 0.25,
    **{("proposition", "wrong", flat): 0.2 for flat, _ in SIGNS.values()},
    **{("proposition", "wrong", beam): 0.19 for _, beam in SIGNS.values()},
    **{(*at, rival): 0.79 for at in SCORED for rival in (*BASELINES, DENSE)},
    **{(*at, method): 0.8 for at in SCORED for method in (BEAM, POSITIVE, EXACT)},
    **{("trade-off", "path_accuracy", method): 0.8 for method in (EXACT, MEAN)},
    **{("whitened", "path_accuracy", method): 0.81 for method in (EXACT, MEAN)},
    **{
        ("risk", m, method): 0.61
        for m in ("risk", "risk_p", METRICS[2])
        for method in (WHITE, NEAREST)
    },
}


def judged(changes, sets):
    """The verdicts, with the changes made on these sets."""
    study = Study("claims", {})
    for dataset in "ab":
        for (table, metric, method), value in (
            FIGURES | changes if dataset in sets else FIGURES
        ).items():
            item = 0.05 if table == "risk" else FULL
            study.record(table, metric, value, method=method, dataset=dataset, item=item)
    return claims_hcep.hcep_claims(study, "ab") + claims_hcep.our_claims(study, "ab")


def others(changes, sets="ab"):
    """Every answer but `holds`."""
    found = judged(changes, sets)
    words = {f"{v.claim} {p}": getattr(v, p).word for v in found for p in ("direction", "cause")}
    return {name: word for name, word in words.items() if word not in ("holds", "")}


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({}, []),
        ({("conditions", "nested", REAL): 0.49}, ["Clustering direction", "Clustering cause"]),
        ({("conditions", "nested", SHUFFLED): 0.71}, ["Clustering cause"]),
        ({("conditions", "cosine", REAL): 0.11}, ["Orthogonality direction"]),
        ({("conditions", "cosine", SHUFFLED): 0.17}, ["Orthogonality cause"]),
        ({("proposition", "wrong", BEAM): 0.2}, ["Proposition direction"]),
        ({("proposition", "wrong", POSITIVE): 0.3}, ["Proposition, positive steps direction"]),
        ({("trade-off", m, BEAM): 0.78 for m in METRICS}, ["Trade-off direction"]),
        ({("trade-off", m, EXACT): 0.78 for m in METRICS}, ["Exact direction"]),
        ({("trade-off", "accuracy", "OMP"): 0.99}, []),  # a rival that wins on one axis
        ({(*at, MEAN): 0.99 for at in SCORED}, []),  # the nearest class mean has no say
        *(({("few-shot", m, BEAM): 0.78}, ["Few-shot direction"]) for m in METRICS),
        ({("few-shot", METRICS[i], BASELINES[1]): v for i, v in enumerate([0.29, 0.92])}, []),
        ({("whitened", "path_accuracy", EXACT): 0.79}, ["Whitening direction"]),
        ({("risk", "risk_p", WHITE): 0.04}, ["Risk direction"]),
        ({("risk", METRICS[2], WHITE): 0.59}, ["Risk direction"]),
    ],
)
def test_one_figure_overturns_only_its_claim(changes, parts):
    assert others(changes) == dict.fromkeys(parts, "fails")
    assert others(changes, "a") == dict.fromkeys(parts, "mixed")


@pytest.mark.parametrize(("sets", "lost"), [("", 0), ("a", 1), ("ab", 2)])
def test_a_size_counts_the_sets_that_decide_its_answer(sets, lost):
    changes = {("trade-off", m, method): 0.78 for m in METRICS for method in (BEAM, EXACT)}
    changes |= {("conditions", "nested", SHUFFLED): 0.71, ("conditions", "cosine", REAL): 0.11}
    changes |= {("proposition", "wrong", BEAM): 0.2, ("few-shot", "precision", BEAM): 0.78}
    changes |= {("risk", "risk_p", WHITE): 0.04}
    sizes = {v.claim: v.size for v in judged(changes, sets)}
    for claim in ("Clustering", "Orthogonality", "Proposition", "Trade-off", "Exact"):
        assert f"on {2 - lost} of 2 sets" in sizes[claim]
    assert f"beaten on {lost} of 2 sets" in sizes["Few-shot"]
    assert f"of 2 cases, on accuracy in 0, on precision in {lost} and" in sizes["Few-shot"]
    assert f"by more than chance on {lost} of 2 sets" in sizes["Risk"]


def test_where_omp_never_errs_no_method_could_do_better():
    flawless = {("proposition", "wrong", method): 0 for method in ("OMP", BEAM)}
    assert others(flawless, "a") == {}
    assert others(flawless) == {"Proposition direction": "untestable"}


def test_the_frontier_is_the_points_that_no_rival_dominates():
    rng = np.random.default_rng(0)
    for points in rng.integers(5, size=(30, 3, 3, 2)) / 4:  # methods, sparsities, scores
        records = pd.DataFrame(
            [(f"m{m}", str(s), METRICS[k], value) for (m, s, k), value in np.ndenumerate(points)],
            columns=["method", "item", "metric", "value"],
        )
        wanted = [
            not any(
                (q >= p).all() and (q > p).any() for q in np.delete(points, m, 0).reshape(-1, 2)
            )
            for m in range(3)
            for p in points[m]
        ]
        assert (frontier(records)["lead"] >= 0).tolist() == wanted


@pytest.mark.parametrize(
    "encoder",
    [
        "google/siglip-base-patch16-224 (embedding)",
        "google/siglip2-so400m-patch14-384 (layer -1, mlp, mean)",
        "openai/clip-vit-base-patch16",
        "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224 (layer -1, mlp, mean)",
        "timm:vit_base_patch16_clip_224.openai (layer -1, norm, cls+mean)",
        "CLIP ViT-B/16",
        "kakaobrain/align-base (embedding)",
        "./model (embedding, weights 0a1b)",
    ],
)
def test_an_encoder_trained_with_text_decides_the_posters_claims(encoder):
    assert parse_encoder(encoder).vision_language


@pytest.mark.parametrize(
    "encoder",
    [
        "facebook/dinov2-small",
        "facebook/dinov2-giant (layer -1, norm, cls+mean)",
        "microsoft/rad-dino (layer -1, norm, cls+mean)",
        "timm:resnet50 (layer -1, norm, mean)",
        "resnet50 (embedding)",
        "google/vit-base-patch16-224",
        "/runs/clip/resnet (layer -1, norm, mean, weights 0a1b)",
        "clip-lab/vit-base",
        "eclipse-net, aligned",
        "unknown encoder",
        "",
    ],
)
def test_any_other_encoder_does_not(encoder):
    assert not parse_encoder(encoder).vision_language


def test_the_siglip_sets_count_and_dinov2s_stand_beside():
    page = bundled("book", "chapters", "claims.ipynb").read_text("utf-8")
    assert re.findall(r"our last three, on (.*?)\.</figcaption>", page) == [
        "Imagenette, SigLIP; CIFAR-100, SigLIP",
        "Imagenette; CIFAR-100; Tiny ImageNet",
    ]


def test_the_claims_rest_on_the_figures_that_the_chapters_show(tmp_path):
    """Each chapter writes out its arms for the reader."""
    given = {"photographs": str(write_photographs(tmp_path / "photographs", noise=0.5))}

    def records(name):
        namespace = {"Optional": Optional}
        for cell in jupytext.read(bundled("notebooks", f"{name}.py")).cells:
            tags = cell.metadata.get("tags", [])
            computes = cell.cell_type == "code" and tags in ([], ["hide-input"])
            if "parameters" in tags:
                exec(cell.source, namespace)
                namespace |= given
            elif computes and '"evidence"' not in cell.source:  # HARP's
                exec(cell.source, namespace)
        return namespace["study"].records(list(claims_hcep.TABLES))

    shown = pd.concat(map(records, ["recovery", "tradeoff", "classifier"]))
    both = records("claims").merge(shown, "left", on=[*KEY, "count"])
    assert set(both["table"]) == set(claims_hcep.TABLES)
    np.testing.assert_array_equal(both["value_x"], both["value_y"])
