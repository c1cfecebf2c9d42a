import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harp_core.ontology import fold
from harp_tools.ingest.corpora.labels import Translator, code_coverage
from harp_tools.ingest.ontology import build_ontology
from harp_tools.io.files import digest
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.ontologies.obo import format_obo

DATA = Path(__file__).parents[2] / "data"
RADIOGRAPHS = ["openi", "openi-siglip", "nih", "kermany"]
PHOTOGRAPHS = ["cifar100", "imagenette", "tinyimagenet", "cifar100-siglip", "imagenette-siglip"]
LABELS = {
    "nih": "Atelectasis,Cardiomegaly,Consolidation,Edema,Effusion,Emphysema,Fibrosis,Hernia,"
    "Infiltration,Mass,Nodule,Pleural_Thickening,Pneumonia,Pneumothorax",
    "chexpert": "Enlarged Cardiomediastinum,Cardiomegaly,Lung Opacity,Lung Lesion,Edema,"
    "Consolidation,Pneumonia,Atelectasis,Pneumothorax,Pleural Effusion,Pleural Other,Fracture,"
    "Support Devices",
    "kermany": "bacterial pneumonia,viral pneumonia",
}


@pytest.fixture(scope="module")
def chest():
    return load_ontology(DATA / "chest.obo")


def table(name, file="rows.csv"):
    return pd.read_csv(DATA / name / file, dtype=str, keep_default_na=False)


def test_the_ontology_has_one_root_and_no_ambiguous_spelling(chest):
    assert (chest.depth == 0).sum() == 1
    spellings = [fold(s) for concept in chest.concepts for s in (concept.name, *concept.synonyms)]
    assert len(spellings) == len(set(spellings))
    assert all(name == name.lower() and "|" not in name for name in chest.names)


def test_the_ontology_survives_a_round_trip(chest, tmp_path):
    (tmp_path / "a.obo").write_text(format_obo(chest), encoding="utf-8")
    again = load_ontology(tmp_path / "a.obo")
    assert (again.concepts, again.edges) == (chest.concepts, chest.edges)


@pytest.mark.parametrize("corpus", LABELS)
def test_each_label_has_a_concept_of_its_own(chest, corpus):
    found = [chest.find(label) for label in LABELS[corpus].split(",")]
    assert None not in found
    assert len(set(found)) == len(found)


def test_the_ontology_covers_openi(chest):
    uses, mapped = code_coverage(table("openi").codes, chest)
    assert uses == 12_473
    assert mapped >= 0.95 * uses


def test_coverage_counts_what_it_cannot_map(chest):
    codes = ["Gout/left;Nodule", "Gout", "normal", "No Indexing"]
    assert code_coverage(codes, chest) == (3, 1)


@pytest.mark.parametrize(
    "code, name",
    [
        ("Lung/hypoinflation", "hypoinflation"),
        (" lung / bilateral/ Hypoinflation ", "hypoinflation"),
        ("Cardiac Shadow/enlarged/mild", "cardiomegaly"),
        ("Thickening/pleura/apex/left", "pleural thickening"),
        ("Aorta, Thoracic/tortuous", "tortuous aorta"),
        ("Opacity/lung/base/right", "opacity"),
    ],
)
def test_a_code_maps_to_its_finding_not_its_anatomy(chest, code, name):
    assert translated([code], chest) == [name]
    assert chest.ancestors[chest.find(name), chest.find("finding")]


def translated(cells, chest):
    """As `harp prepare openi` maps them, but by name."""
    ids = Translator(chest, None).translate(pd.Series(cells), codes=True)
    name = {concept.id: concept.name for concept in chest.concepts} | {"": "", "?": "?"}
    return ["|".join(sorted(map(name.get, cell.split("|")))) for cell in ids]


def test_an_uncoded_study_is_unknown_not_healthy(chest):
    cells = ["No Indexing", "", "normal", "Nodule/left;Mass;Nodule/right"]
    assert translated(cells, chest) == ["?", "?", "", "mass|nodule"]


def test_openi_concepts_are_the_mapping_of_its_codes(chest):
    rows = table("openi")
    assert list(rows.concepts) == translated(rows.codes, chest)


@pytest.mark.parametrize("name", RADIOGRAPHS)
def test_radiographs_use_ontology_names_and_split_by_patient(chest, name):
    rows = table(name)
    assert set("|".join(rows.concepts).split("|")) - {"", "?"} <= set(chest.names)
    assert set(rows.split) == {"train", "val", "test"}
    assert rows.groupby("patient").split.nunique().max() == 1


@pytest.mark.parametrize("name", PHOTOGRAPHS)
def test_photograph_labels_are_the_leaves_of_their_tree(name):
    edges = table(name, "hierarchy.csv")
    assert set(table(name).label) == set(edges.child) - set(edges.parent)


@pytest.mark.parametrize("name", RADIOGRAPHS + PHOTOGRAPHS)
def test_rows_match_features(name):
    rows, features = table(name), np.load(DATA / name / "features.npy")
    about = json.loads((DATA / name / "features.json").read_text())
    width = {"mlp": 3072, "embedding": 768}.get(about["site"])
    assert features.shape == (len(rows), width or (384 if about["pooling"] == "cls" else 768))
    assert ("SigLIP" in about["title"]) == ("siglip" in about["encoder"]) == ("siglip" in name)
    assert np.isfinite(features).all()
    assert rows.id.is_unique


def test_every_published_spelling_keeps_its_concept(chest):
    """Users' files hold these. Leave a new spelling out of the sum; do not change the sum."""
    spellings = [s for c in chest.concepts for s in (c.id, c.name, *c.synonyms)]
    found = sorted((s, chest.concepts[chest.find(s)].id) for s in spellings)
    assert (len(found), digest(found)[:16]) == (2 * 302 + 583, "8b771add7d54d357")


def synonym_lines(path):
    return re.findall(r'^synonym: "(.*)" (.*) \[\]$', path.read_text(encoding="utf-8"), re.M)


@pytest.mark.parametrize(
    "scope, words",
    [
        ("EXACT", "copd,dish,lung nodule"),
        ("BROAD", "blister,edema,fibrosis,effusion,shift,clip"),
        ("NARROW", "osteopenia,nasogastric tube,lung mass"),
        ("RELATED", "hypoventilation,tracheostomy,arthroplasty"),
    ],
)
def test_synonyms_have_their_true_scope(scope, words):
    tags = dict(synonym_lines(DATA / "chest.obo"))
    assert {tags[word].split()[0] for word in words.split(",")} == {scope}


def test_harp_ontology_keeps_every_scope_and_type(tmp_path):
    build_ontology(DATA / "chest.obo", tmp_path / "a.obo")
    assert synonym_lines(tmp_path / "a.obo") == synonym_lines(DATA / "chest.obo")


@pytest.mark.parametrize(
    "name, always, not_always",
    [
        ("cystic fibrosis", "lung disease", "bronchial disease"),
        ("density", "general finding", "increased density"),
        ("mass", "general finding", "lung finding"),
        ("mediastinal mass", "mass", "lung finding"),
        ("hilar enlargement", "lung finding", "mediastinal finding"),
        ("goiter", "soft tissue finding", "mediastinal finding"),
        ("cyst", "general finding", "lucency"),
        ("lymphadenopathy", "general finding", "mediastinal finding"),
        ("scarring", "general finding", "lung finding"),
        ("sarcoidosis", "granulomatous disease", "lung finding"),
        ("pneumonia", "lung infection", "airspace disease"),
        ("infiltrate", "opacity", "airspace disease"),
        ("cavitation", "lung lesion", "increased lung attenuation"),
        ("emphysema", "lung disease", "chronic obstructive pulmonary disease"),
        ("pulmonary edema", "lung finding", "cardiovascular finding"),
        ("atrial enlargement", "cardiac finding", "cardiomegaly"),
        ("jewelry", "external object", "foreign body"),
    ],
)
def test_an_ancestor_always_holds(chest, name, always, not_always):
    assert chest.ancestors[chest.find(name), chest.find(always)]
    assert not chest.ancestors[chest.find(name), chest.find(not_always)]


def mesh_ids(chest):
    return {c.name: x[5:] for c in chest.concepts for x in c.xrefs if x.startswith("MESH:")}


def test_a_mesh_id_is_not_that_of_a_namesake(chest):
    ids = mesh_ids(chest)
    assert (ids["empyema"], ids["tuberculosis"]) == ("D016724", "D014397")  # pleural; pulmonary
    assert ids["lung resection"] == "D011013"  # MeSH's Pneumonectomy includes lobectomy
    assert not {"ventriculoperitoneal shunt", "granuloma", "pneumonectomy"} & set(ids)
    assert len(set(ids.values())) == len(ids)


def test_each_mesh_heading_names_its_concept(chest):
    path = Path(os.environ.get("HARP_SAMPLES", "samples"), "ontologies/mesh2015-tree-numbers.tsv")
    if not path.is_file():
        pytest.skip("needs MeSH 2015 in $HARP_SAMPLES/ontologies")
    mesh = pd.read_csv(path, sep="\t", dtype=str)
    headings = dict(zip(mesh.mesh_id, mesh.mesh_name, strict=True))
    others = {
        name: headings[key]
        for name, key in mesh_ids(chest).items()
        if chest.find(headings[key]) != chest.find(name)
    }
    assert others == {"tuberculosis": "Tuberculosis, Pulmonary", "lung resection": "Pneumonectomy"}
    # Branch E04 is surgery, which no device is.
    operations = set(mesh.mesh_id[mesh.mesh_tree_number.str.startswith("E04")])
    for name, key in mesh_ids(chest).items():
        if key in operations:
            assert chest.ancestors[chest.find(name), chest.find("postoperative finding")]
