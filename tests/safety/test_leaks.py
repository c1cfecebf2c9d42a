"""Every command, on a clinic with markers. `book/test_route.py` searches the book likewise."""

from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import FINDINGS, MARKERS, held, write_clinic
from models import write_tiny_model
from towers import WORDS, write_reader

from harp_tools.cli import harp

pytestmark = pytest.mark.slow
ROWS = 480
SMALL = "-p atoms 24 -p k 4 -p epochs 1 -p min_support 5 -p dimensions 4 -p embedding_epochs 1"
COMMANDS = [
    "prepare folder {home}/clinic --out {out}/data {mark}",
    "encode {out}/data --encoder {home}/model",
    "concepts {home}/reports.csv --out {out}/found.csv",
    "ontology chest --support {out}/data --min-support 5 --out {out}/small.obo",
    "explain {out}/data --out {out}/paths",
    "explain {out}/data --model {out}/paths --split all --out {out}/paths-again",
    f"train {{out}}/data --method harp --ontology {{out}}/small.obo --out {{out}}/a/sae {SMALL}",
    f"train {{out}}/data --method anchored --out {{out}}/b/sae {SMALL}",
    "export {out}/a/sae --to sparsify --out {out}/export",
    "audit {out}/data --dictionary {out}/b/sae --min-support 5 --by site --out {out}/audit",
    "audit {out}/data --dictionary {out}/a/sae --min-support 5 --split all --out {out}/audit-all",
    "compare {out}/data --dictionary {out}/a/sae --dictionary {out}/b/sae --min-support 5 "
    "--by site --out {out}/comparison",
    "prepare folder {home}/clinic --out {out}/data-tokens {mark}",
    "encode {out}/data-tokens --encoder {home}/model --pooling none",
    f"train {{out}}/data-tokens --method plain --out {{out}}/c/sae {SMALL}",
    "audit {out}/data-tokens --dictionary {out}/c/sae --min-support 5 --out {out}/audit-tokens",
    "prepare folder {home}/clinic --out {out}/data-text {mark}",
    "encode {out}/data-text --encoder {home}/reader --site embedding",
    f"train {{out}}/data-text --method plain --out {{out}}/d/sae {SMALL}",
    "audit {out}/data-text --dictionary {out}/d/sae --min-support 5 --no-probes "
    "--names {home}/phrases.txt --out {out}/audit-names",
]
#: Which outputs hold which markers. No other holds any.
RESTRICTED = {
    "data*/rows.csv": {"id", "column", "report", "path"},
    "data*/features.json": {"path"},
    "found.csv": {"id"},
    "paths*/paths.csv": {"id"},
    "paths*/details.csv": {"id"},
}
OPEN = RESTRICTED | {
    "data*/cohort.json": {"path"},
    "audit*/examples/*": {"id", "picture"},
    "paths*/index.html": {"id", "picture"},
}


def tell_patients_apart(data):
    """Features in which atoms find the findings and the patients, so that there is much to tell."""
    rows, width = pd.read_csv(data / "rows.csv"), np.load(data / "features.npy").shape[1]
    rng, who = np.random.default_rng(0), pd.factorize(rows["patient"])[0]
    features = rng.normal(size=(who.max() + 1, width))[who] + rng.normal(0, 0.3, (ROWS, width))
    for column, finding in enumerate(FINDINGS):
        features[:, column] += 4 * rows["concepts"].str.contains(finding)
    np.save(data / "features.npy", features.astype(np.float32))


def test_every_command_is_searched():
    of_books = {"reproduce", "gather"}  # test_route.py searches a book
    writing = set(harp.commands) - {"mosaics"}
    assert {line.split()[0] for line in COMMANDS} == writing - of_books


@pytest.mark.parametrize(("mark", "allowed"), [("", OPEN), ("--restricted", RESTRICTED)])
def test_exactly_these_outputs_hold_a_marker(tmp_path, mark, allowed):
    home = tmp_path / MARKERS["path"]
    write_clinic(home / "clinic")
    write_tiny_model(home / "model")
    write_reader(home / "reader")
    (home / "phrases.txt").write_text("\n".join(WORDS))
    for line in COMMANDS:
        harp.main(
            line.format(home=home, out=home / "out", mark=mark).split(), standalone_mode=False
        )
        if line.startswith("encode {out}/data "):
            tell_patients_apart(home / "out" / "data")

    found = {}
    for path in filter(Path.is_file, (home / "out").rglob("*")):
        name = path.relative_to(home / "out").as_posix()
        if kinds := held(path.read_bytes(), ROWS) | held(name.encode(), ROWS):
            place = next((pattern for pattern in allowed if fnmatch(name, pattern)), name)
            found[place] = found.get(place, set()) | kinds
    assert found == allowed
    assert (home / "out" / "audit" / "examples").exists() == (allowed is OPEN)
    files = filter(Path.is_file, (home / "out" / "audit-tokens").rglob("*"))
    mapped = [path.name for path in files if b'"values": [[' in path.read_bytes()]
    assert mapped == (["examples.js"] if allowed is OPEN else [])
