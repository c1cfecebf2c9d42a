"""Every command keeps the one rule for `--out`, and so does every `save`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from book.tiny_book import contents, write_book
from clinic import write_clinic
from synthetic import TINY, write_data, write_ontology, write_photographs

from harp_core import HarpError
from harp_tools import book
from harp_tools.cli import harp
from harp_tools.explain import HCEPClassifier
from harp_tools.io.checkpoints import load_trained, save_trained
from harp_tools.io.files import bundled
from harp_tools.study import Study

SMALL = "-p atoms 24 -p k 4 -p epochs 1"
#: Each command on the inputs of the folder IN, and a file of its output.
COMMANDS = {
    "prepare": ("folder IN/clinic --out out", "out/rows.csv"),
    "concepts": ("IN/reports.csv --out out.csv", "out.csv"),
    "ontology": ("IN/tree.obo --out out.obo", "out.obo"),
    "train": (f"IN/data --method plain {SMALL} --out out", "out/cfg.json"),
    "export": ("IN/sae --to sparsify --out out", "out/cfg.json"),
    "audit": ("a/data --dictionary IN/sae --min-support 5 --no-probes --out out", "out/index.html"),
    "compare": (
        "a/data --dictionary IN/sae --codes a/codes.npy --min-support 5 --no-probes --out out",
        "out/index.html",
    ),
    "explain": ("IN/photographs --out out", "out/paths.csv"),
    "gather": ("IN/manifest.csv --out out.csv", "out.csv"),
    "reproduce": ("-p data IN/data --out out", "out/manifest.csv"),
}
commands = pytest.mark.parametrize("name", COMMANDS)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Two sets of every input, in the folders a and b."""
    home = tmp_path_factory.mktemp("inputs")
    for seed, folder in enumerate([home / "a", home / "b"]):
        write_clinic(folder / "clinic", patients=10, each=2, seed=seed)
        write_data(folder / "data", seed=seed)
        write_photographs(folder / "photographs", noise=0.2 + seed / 10)
        write_ontology(folder / "tree.obo", {f"leaf{seed}": "root"})
        np.save(folder / "codes.npy", np.load(folder / "data" / "features.npy").clip(0))
        chapter = ("objective", "geometry")[seed]
        shutil.copy(bundled("book", "results", chapter, "manifest.csv"), folder)
        words = f"train {folder}/data --method plain {SMALL} --out {folder}/sae".split()
        harp.main(words, standalone_mode=False)
    write_book(home / "book")
    return home


@pytest.fixture(autouse=True)
def here(inputs, tmp_path, monkeypatch):
    def execute(sources, parameters, out, **options):
        for name in sources:
            (out / "results" / name).mkdir(parents=True)
            (out / "results" / name / "manifest.csv").write_text("table,value\nt,1\n")

    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    # The rule is at stake here, and not kernels or Sphinx.
    monkeypatch.setattr(book, "bundled", lambda: Path("book").resolve())
    monkeypatch.setattr(book, "execute", execute)
    monkeypatch.setattr(book, "build_site", lambda *folders: None)


def run(name, folder="a", *more):
    words = COMMANDS[name][0].replace("IN", folder).split()
    harp.main([name, *words, *more], standalone_mode=False)


def refused(work, *arguments):
    before = contents(Path())
    with pytest.raises(HarpError, match="overwrite"):
        work(*arguments)
    assert contents(Path()) == before


def test_no_command_is_missed():
    def having(option):
        return {n for n, c in harp.commands.items() if any(p.name == option for p in c.params)}

    assert having("out") == set(COMMANDS)
    assert having("overwrite") == set(harp.commands) - {"mosaics"}  # which only prints


@commands
def test_only_its_own_unedited_output_is_replaced(name):
    run(name)
    run(name)
    refused(run, name, "b")
    run(name, "b", "--overwrite")
    with Path(COMMANDS[name][1]).open("a") as file:
        file.write("\n")
    refused(run, name, "b")
    run(name, "b", "--overwrite")
    run(name, "b")


@commands
def test_a_users_file_is_refused_and_others_survive_overwrite(name):
    theirs = Path(COMMANDS[name][1])
    theirs.parent.mkdir(exist_ok=True)
    for path in (theirs, theirs.with_name("thesis.tex")):
        path.write_text("mine")
    refused(run, name)
    run(name, "a", "--overwrite")
    assert theirs.read_text() != "mine" == theirs.with_name("thesis.tex").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "concepts a/reports.csv --out a/reports.csv",
        "concepts a/reports.csv --out a/data/rows.csv",
        "concepts a/reports.csv --out a/data/features.npy",
        "concepts a/reports.csv --ontology a/tree.obo --out a/tree.obo",
        "ontology a/tree.obo --out a/tree.obo",
        "gather a b --out b/manifest.csv",
        "export a/sae --to sparsify --out a/sae",
        "audit a/data --dictionary a/sae --min-support 5 --out a/sae",
        "explain a/photographs --out a/photographs",
    ],
)
def test_an_input_is_refused(line):
    refused(lambda: harp.main(line.split(), standalone_mode=False))


def test_a_model_keeps_its_own_results():
    run("explain")
    words = ["explain", "b/photographs", "--model", "out", "--out", "out"]
    refused(lambda: harp.main(words, standalone_mode=False))
    refused(HCEPClassifier.load("out").save, "out")


def test_a_dictionary_is_not_saved_over_another():
    first, second = load_trained("a/sae"), load_trained("b/sae")
    refused(save_trained, "b/sae", first)
    save_trained("out", first)
    save_trained("out", first)
    refused(save_trained, "out", second)
    save_trained("out", second, overwrite=True)


def test_a_chapter_does_not_replace_the_results_of_other_parameters_or_data(monkeypatch):
    results = Path(os.environ["HARP_RESULTS"])
    parameters = TINY | {"data": "a/data", "lambda_s": 0.1}
    for _ in range(2):
        Study("trial", dict(parameters)).save()
    before = contents(results)
    with pytest.raises(HarpError, match=r"other inputs.*HARP_RESULTS"):
        Study("trial", parameters | {"lambda_s": 1.0}).save()
    shutil.copy("b/data/features.npy", "a/data")
    with monkeypatch.context() as notebook, pytest.raises(HarpError, match="other inputs"):
        notebook.setattr("harp_tools.study.chapter.in_notebook", lambda: True)
        Study("trial", dict(parameters))  # before any training
    assert contents(results) == before
    Study("trial", parameters | {"lambda_s": 1.0, "overwrite": "true"}).save()
    assert '"lambda_s": 1.0' in (results / "trial" / "settings.json").read_text()
