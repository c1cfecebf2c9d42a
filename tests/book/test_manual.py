"""The manual's examples run, and what its pages name exists."""

import ast
import importlib
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from book.sources import map_rows, numbers
from models import write_classes, write_tiny_model
from scipy import sparse
from synthetic import write_photographs

from harp_tools.book.site import api_modules
from harp_tools.book.source_links import locate
from harp_tools.cli import harp
from harp_tools.io.files import bundled

BOOK = bundled("book")
PARTS = yaml.safe_load(bundled("_toc.yml").read_text(encoding="utf-8"))["parts"]
(MANUAL,) = [part["chapters"] for part in PARTS if part["caption"] == "Manual"]
PAGES = [bundled(f"{entry['file']}.md") for entry in MANUAL if "/chapters/" not in entry["file"]]
#: Run elsewhere: the downloads by test_route.py, and the cluster and names by their own tests.
ELSEWHERE = re.compile(r"downloads/|harp-data/|--preset paper|dask_jobqueue|--names")


def text(path):
    return path.read_text(encoding="utf-8")


def blocks(path):
    return re.findall(r"^```(console|python|yaml)\n(.*?)^```", text(path), re.S | re.M)


def commands(block):
    lines = re.findall(r"^\$ (?:\.venv/bin/)?((?:harp|papermill) .*)$", block, re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", [*PAGES, bundled("README.md")], ids=lambda page: page.name)
def test_every_command_shown_is_accepted(page):
    for _, block in blocks(page):
        for program, name, *words in commands(block):
            if program == "harp" and not name.startswith("-"):
                harp.commands[name].make_context(name, words)


def test_the_checklists_commands_are_accepted():
    lines = re.findall(r"`harp (.+?)`", text(BOOK / "checklist.md"))
    assert lines
    for name, *words in map(shlex.split, lines):
        harp.commands[name].make_context(name, words)


def shortened(words):
    """The command with little training, one chapter in place of all, and no model to download."""
    if "--published" in words:
        return words
    if words[1] == "mosaics":
        return [*words, "--encoder", "tiny-model", "--epochs", "1"]
    if words[1] == "encode":
        return [*words, "--encoder", "tiny-model"]
    if words[1] == "reproduce" and (len(words) == 2 or words[2].startswith("-")):
        words = [*words, "objective"]
    if "my-data" not in words:  # `make book` runs this chapter on the bundled data
        words = [word.replace("fragmentation", "objective") for word in words]
    if "epochs" not in words and (words[0] == "papermill" or words[1] in ("train", "reproduce")):
        words = [*words, "-p", "epochs", "1", "-p", "seeds", "1", "-p", "embedding_epochs", "5"]
        words = [*words, "-p", "atoms", "128"]
    return words


@pytest.mark.slow
def test_the_examples_run_in_the_order_that_they_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HARP_RESULTS", raising=False)
    # `make book` builds the pages once, which is enough.
    monkeypatch.setattr("harp_tools.book.build_site", lambda *arguments: None)
    # What the examples take the reader to have.
    (tmp_path / "book").symlink_to(BOOK)
    write_tiny_model(tmp_path / "tiny-model")
    write_classes(tmp_path / "photographs", ["red", "blue"], 40)
    (write_photographs(tmp_path / "my-photos") / "hierarchy.csv").rename("my-tree.csv")
    sparse.save_npz("codes.npz", sparse.random_array((1500, 40), density=0.1, format="csr", rng=0))
    (tmp_path / "reports.csv").write_text("id,text\n1,FINDINGS: Cardiomegaly. No effusion.\n")

    done = []
    examples = (block for page in PAGES for block in blocks(page))
    for kind, block in (b for b in examples if not ELSEWHERE.search(b[1])):
        if kind == "yaml":
            (tmp_path / re.match(r"# (\S+)", block)[1]).write_text(block)
        elif kind == "python":
            exec(block, {})
        for words in map(shortened, commands(block)):
            if words in done:  # several pages show the same command
                continue
            done.append(words)
            if words[0] == "harp":
                harp.main(words[1:], standalone_mode=False)
            else:
                subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)

    made = ["first-audit/index.html", "first-paths/details.csv", "my-book/manifest.csv"]
    made += ["my-audit/concepts.csv", "my-paths/paths.csv", "for-sparsify/cfg.json", "out.ipynb"]
    made += ["by-weight/results/sweep/sweep.csv", "harp-results/apart/margin.csv", "runs.csv"]
    assert [name for name in made if not (tmp_path / name).is_file()] == []
    assert "cardiomegaly" in text(tmp_path / "concepts.csv")
    digits = pd.read_csv("digit-audit/concepts.csv")
    assert len(digits) == 10 and (digits["cfs"] < digits["cfs_null"]).mean() > 0.5
    assert "A computed picture" in text(tmp_path / "digit-audit" / "index.html")
    assert '"heat": {' in text(tmp_path / "patch-audit" / "examples" / "examples.js")
    assert len(pd.read_csv("digit-comparison/comparison.csv")) == 2


def test_no_command_has_a_comment_or_a_placeholder():
    """zsh takes a pasted comment for arguments."""
    pages = [*BOOK.glob("*.md"), bundled("README.md")]
    lines = [line for page in pages for line in re.findall(r"(?m)^\$ .*", text(page))]
    assert len(lines) > 40
    assert [line for line in lines if re.search(r" #|(?<!\$)\b(URL|NAME|VALUE|DIR)\b", line)] == []


def test_the_readmes_links_lead_to_files():
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)', text(bundled("README.md")))
    assert "CHANGELOG.md" in links
    assert [link for link in links if not bundled(link).is_file()] == []


def test_the_commands_page_has_every_command():
    shown = re.findall(r"^\| \[`harp (\w+)", text(BOOK / "commands.md"), re.M)
    assert sorted(shown) == sorted(harp.commands)


def test_every_option_that_the_manual_names_exists():
    options = [option for command in harp.commands.values() for option in command.params]
    real = {flag for option in options for flag in option.opts + option.secondary_opts}
    named = {flag for page in PAGES for flag in re.findall(r"`(--[a-z-]+)", text(page))}
    assert named - real == {"--help-notebook", "--nthreads"}  # papermill's and Dask's


def definitions(modules):
    """The public names of these modules, each with the place that defines it."""
    names = (f"{m}.{name}" for m in modules for name in importlib.import_module(m).__all__)
    return {name: locate(name) for name in names}


def test_the_api_page_has_every_public_name_once():
    modules = set()
    for package in ("harp_core", "harp_tools"):
        for file in bundled(package).rglob("*.py"):
            if re.search(r'^__all__ = \[\s*"', text(file), re.M) and "cli" not in file.parts:
                parts = file.relative_to(bundled()).with_suffix("").parts
                modules.add(".".join(parts).removesuffix(".__init__"))
    listed = api_modules(BOOK / "api.md")
    assert set(listed) <= modules
    places = list(definitions(listed).values())
    counts = {name: places.count(place) for name, place in definitions(modules).items()}
    assert {name: count for name, count in counts.items() if count != 1} == {}


def test_the_map_names_real_functions_and_tests_for_every_table_and_equation():
    rows = map_rows()
    for _, _, functions, file, test in rows:
        assert [locate(name) for name in functions]
        source = ast.parse(text(bundled("tests", file)))
        assert test in {getattr(node, "name", "") for node in source.body}, file
    assert [n for what, *_ in rows for n in numbers(what)] == [*range(1, 15), *range(1, 12)]
