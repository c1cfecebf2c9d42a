"""Whatever is done to a valid file, its reader succeeds or raises HarpError.

`HARP_FUZZ=N` tries N fresh random examples for each reader, in place of a fixed few.
"""

import os
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import downloads
import numpy as np
import pandas as pd
import pytest
from faults.mutations import damaged
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from synthetic import PARENTS, TINY, write_data, write_ontology
from umls import write_umls

from harp_core import HarpError
from harp_tools.audit.codes import check_codes
from harp_tools.audit.inputs import load_codes
from harp_tools.ingest.corpora import prepare
from harp_tools.ingest.ontology import build_ontology
from harp_tools.ingest.reports import extract_concepts
from harp_tools.io.checkpoints import load_dictionary
from harp_tools.io.data import load_data
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import read_table
from harp_tools.runs.presets import resolve
from harp_tools.study.manifest import read_manifest
from harp_tools.train import train_dictionary

LONG = int(os.environ.get("HARP_FUZZ") or 0)
FIXTURES = Path(__file__).parents[1] / "fixtures"
READERS = {}


def reader(lay_out):
    """`lay_out(source, scratch)` writes valid files in `source`, and gives what reads them."""
    READERS[lay_out.__name__] = lay_out
    return lay_out


@reader
def tables(source, scratch):
    text = 'Title\n\nid;Text;n\n1;"a; ""b""\nc";2\n2;é;\n'
    for encoding in ("utf-8", "utf-16", "cp1252"):
        (source / f"{encoding}.csv").write_text(text, encoding=encoding)
    return lambda: [read_table(p, needs) for p in source.iterdir() for needs in ([], ["id"])]


@reader
def data(source, scratch):
    shutil.copytree(FIXTURES / "format-1" / "data", source / "a")
    (source / "b").mkdir()
    (source / "b/rows.csv").write_text("id,patient,mass,edema\na,1,1,0\nb,2,?,\nc,3,0,true\n")
    np.save(source / "b/features.npy", np.ones((3, 2), "f2"))
    ontology = load_ontology(write_ontology(scratch / "t.obo"))

    def read():
        for loaded in map(load_data, source.iterdir()):
            assert loaded.fingerprint and loaded.labels() and loaded.labels(ontology)
            loaded.select("train")

    return read


@reader
def ontologies(source, scratch):
    with write_ontology(source / "t.obo").open("a") as obo:
        obo.write(
            '\n[Term]\nid: T:x\nname: a\\! b {note="c"} ! d\nsynonym: "e \\"f\\"" EXACT []\n'
            'alt_id: T:y\nxref: MESH:D1 "g"\nrelationship: part_of T:mass ! mass\n\n'
            "[Term]\nid: T:old\nis_obsolete: true\nreplaced_by: T:x\n"
        )
    lines = [f"{child},{parent},is_a,The {child}\n" for child, parent in PARENTS.items()]
    (source / "t.csv").write_text("child,parent,relation,child_name\n" + "".join(lines))

    def read():
        for path in source.iterdir():
            built = build_ontology(path, scratch / "out.obo", overwrite=True)
            try:
                assert len(load_ontology(scratch / "out.obo")) == len(built.ontology)
            except HarpError as error:
                raise AssertionError("we cannot read what we wrote") from error
            load_ontology(path)

    return read


@reader
def umls(source, scratch):
    write_umls(source)
    return lambda: build_ontology(source, scratch / "out.obo", overwrite=True)


@reader
def reports(source, scratch):
    (source / "reports.csv").write_text(
        'id,text\n1,"INDICATION: mass?\n\nFINDINGS: No effusion, but possible edema vs. nodule.\n'
        '\nIMPRESSION:\n1) Catheter not seen."\n2,"CHEST, TWO VIEWS: Mass has resolved."\n'
    )
    ontology = write_ontology(source / "t.obo")
    return lambda: extract_concepts(
        source / "reports.csv", scratch / "c.csv", ontology=ontology, overwrite=True
    )


def preparing(corpus, source, scratch, *choices):
    ontology = write_ontology(scratch / "t.obo")

    def read():
        for options in choices or [{}]:
            shutil.rmtree(scratch / "out", ignore_errors=True)
            str(prepare(corpus, source, scratch / "out", ontology=ontology, **options))

    return read


@reader
def mimic(source, scratch):
    downloads.write_mimic(source, patients=3)
    return preparing("mimic", source, scratch, {}, {"concepts_from": "chexpert"})


@reader
def chexpert(source, scratch):
    return preparing("chexpert", downloads.write_chexpert(source, patients=3), scratch)


@reader
def chexpert_plus(source, scratch):
    table = pd.read_csv(downloads.write_chexpert(source, patients=2) / "train.csv")
    for name in ("train.csv", "valid.csv"):
        (source / name).unlink()
    table = table.rename(columns={"Path": "path_to_image"})
    table[["path_to_image", "Age"]].to_csv(source / "df_chexpert_plus_240401.csv", index=False)
    table.to_json(source / "impression_fixed.json", orient="records", lines=True)
    return preparing("chexpert", source, scratch)


@reader
def nih(source, scratch):
    return preparing("nih", downloads.write_nih(source, patients=3), scratch)


@reader
def openi_packed(source, scratch):
    return preparing("openi", downloads.write_openi(source, patients=3), scratch)


@reader
def openi_xml(source, scratch):
    packed = downloads.write_openi(source, patients=2) / "NLMCXR_reports.tgz"
    with tarfile.open(packed) as archive:
        for member in archive:
            (source / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    packed.unlink()
    return preparing("openi", source, scratch, {}, {"concepts_from": "reports"})


@reader
def openi_kaggle(source, scratch):
    for uid in "12":
        (source / f"{uid}_IM-1.dcm.png").write_text("image")
    (source / "indiana_projections.csv").write_text(
        "uid,filename,projection\n1,1_IM-1.dcm.png,Frontal\n2,2_IM-1.dcm.png,Frontal\n"
    )
    (source / "indiana_reports.csv").write_text(
        "uid,MeSH,findings,impression\n1,Mass/lung;Edema,A mass.,Edema.\n2,normal,,No mass.\n"
    )
    return preparing("openi", source, scratch, {}, {"concepts_from": "reports"})


@reader
def folder(source, scratch):
    for name in "abc":
        (source / f"{name}.png").write_text("image")
    (source / "images.csv").write_text(
        "image,patient,study,split,view,site,mass,text\na.png,1,1,train,PA,x,1,A mass.\n"
        "b,2,1,test,AP,y,-1,No mass.\nc.png,3,2,val,Lateral,y,0,\n"
    )
    (labels := source / "labels.txt").write_text("label,concept\nmass,nodule|edema\n")
    choices = {"labels": labels, "unit": "study"}, {"concepts_from": "reports"}
    return preparing("folder", source, scratch, *choices)


@reader
def peers(source, scratch):
    for name in ("topk-rescaled", "jumprelu-float64", "sparsify"):
        ignore = shutil.ignore_patterns("expected.*")
        shutil.copytree(FIXTURES / "peers" / name, source / name, ignore=ignore)
    return lambda: [load_dictionary(path) for path in source.iterdir()]


@reader
def resuming(source, scratch):
    data = write_data(scratch / "data")
    train_dictionary(data, "plain", source, parameters=TINY | {"epochs": 1})

    def read():
        shutil.rmtree(scratch / "out", ignore_errors=True)
        train_dictionary(data, "plain", shutil.copytree(source, scratch / "out"), parameters=TINY)

    return read


@reader
def codes(source, scratch):
    np.save(source / "dense.npy", np.eye(3, 4))
    for kind in (sparse.csr_array, sparse.coo_array):
        sparse.save_npz(source / f"{kind.__name__}.npz", kind(np.eye(3, 4)))
    return lambda: [check_codes(load_codes(p, 3), np.ones(3, bool)) for p in source.iterdir()]


@reader
def presets(source, scratch):
    (source / "p.yml").write_text(
        "preset: paper\nk: 4\nseed: 1\nlr: 1e-3\ncentre: no\nreduction: sum\ndata: 'a b'\n"
        "external: [nih, kermany]\nphotographs:\n  - a\n"
    )
    return lambda: resolve(str(source / "p.yml"))


@reader
def manifests(source, scratch):
    shutil.copy(FIXTURES / "format-1" / "manifest.csv", source)
    return lambda: read_manifest(source / "manifest.csv")


@pytest.mark.parametrize("name", READERS)
def test_the_only_failure_is_our_own_error(name, tmp_path):
    (source := tmp_path / "source").mkdir()
    read = READERS[name](source, tmp_path)
    read()  # the valid files must pass, or every example would stop at the same refusal
    paths = (p for p in sorted(source.rglob("*")) if p.is_file())
    valid = {p: p.read_bytes() for p in paths if p.suffix not in (".png", ".jpg")}
    changes = [st.tuples(st.just(path), damaged(content)) for path, content in valid.items()]

    @settings(
        max_examples=LONG or 15,
        derandomize=not LONG,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # an example is at most three edits, and shrinking is slow
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(changes))
    def check(change):
        path, content = change
        path.write_bytes(content)
        try:
            with suppress(HarpError):
                read()
        finally:
            path.write_bytes(valid[path])

    check()


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("data", "a/features.npy", b"}", b"n"),
        ("ontologies", "t.csv", b"catheter,device", "catheter,device\u00a0b".encode()),
        ("openi_xml", "9001.xml", b"<eC", b'<?xml version="1.0" encoding="x"?><eC'),
        ("folder", "images.csv", b"a.png", b"x" * 300),
        ("nih", "Data_Entry_2017_v2020.csv", b",73,", b"," + b"9" * 5000 + b","),
        ("mimic", "mimic-cxr-reports.zip", b"FINAL REPORT", b""),
        ("presets", "p.yml", b"seed: 1", b"seed: " + b"9" * 400),
        ("presets", "p.yml", b"'a b'", rb'"\UFFFFFFFF"'),
        ("manifests", "manifest.csv", b",1\n", b"," + b"9" * 5000 + b"\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_that_random_edits_seldom_reach(name, file, old, new, tmp_path):
    (source := tmp_path / "source").mkdir()
    read = READERS[name](source, tmp_path)
    content = (source / file).read_bytes()
    assert old in content
    (source / file).write_bytes(content.replace(old, new, 1))
    with suppress(HarpError):
        read()
