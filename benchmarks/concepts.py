"""Score the default matcher against OpenI's manual codes, and time it.

    python benchmarks/concepts.py [NLMCXR_reports.tgz [--half odd] [--write FILE] [--speed]]

With no archive, it times one invented report of each shape at two lengths.
The rules were written on the even-numbered reports. The odd ones are held out: do not tune on them.
"""

import argparse
import random
import tarfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from harp_core.ontology import Concept, Ontology, fold
from harp_tools.ingest.reports.matcher import Mentions, make_matcher
from harp_tools.ingest.reports.sections import findings_text
from harp_tools.io.files import bundled
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.tables import read_table, write_table

#: NIH's 14 findings: the OpenI codes that stand for each, and the concepts that do.
FINDINGS = {
    "Atelectasis": ("atelectasis|pulmonary atelectasis", "atelectasis|lobar collapse"),
    "Cardiomegaly": ("cardiomegaly|cardiac shadow/enlarged", "cardiomegaly"),
    "Consolidation": ("consolidation", "consolidation"),
    "Edema": ("edema|pulmonary edema", "pulmonary edema"),
    "Effusion": ("effusion|pleural effusion", "pleural effusion"),
    "Emphysema": ("emphysema|pulmonary emphysema|bullous emphysema", "emphysema|bullous emphysema"),
    "Fibrosis": ("fibrosis|pulmonary fibrosis", "pulmonary fibrosis"),
    "Hernia": (
        "hernia|hernia, hiatal|hernia, diaphragmatic",
        "hernia|hiatal hernia|diaphragmatic hernia",
    ),
    "Infiltration": ("infiltration|infiltrate", "infiltrate"),
    "Mass": ("mass", "mass|mediastinal mass|pleural mass"),
    "Nodule": ("nodule", "nodule"),
    "Pleural thickening": ("thickening/pleura", "pleural thickening"),
    "Pneumonia": ("pneumonia", "pneumonia"),
    "Pneumothorax": ("pneumothorax", "pneumothorax|tension pneumothorax"),
}
_BY_CODE = {code: name for name, (codes, _) in FINDINGS.items() for code in codes.split("|")}
_BY_NAME = {word: name for name, (_, words) in FINDINGS.items() for word in words.split("|")}
SHAPES = {
    "prose": ". There is no effusion or nodule of {} mm",
    "no full stop": " no effusion, mild edema and nodule {} not seen",
    "one list with commas": ", small nodule {}",
    "one list with bullets": "\n- No nodule {}",
    "one wrapped sentence": "\nor nodule {} or pleural",
    "a word to a line": "\nor\nthe\n{}\nof\na",
    "many headers": "\nHISTORY: cough {0}\nFindings\nnodule {0}",
    "many negations": " no nodule {} resolved removal of",
    "many answers on a line": " Nodule {}: no",
    "many boxes": " [ ] nodule {}",
    "many brackets and dashes": " nodule (a{}) - b ?",
    "many shared nouns": " pleural and pericardial effusions of the {} rib or",
    "many relatives and risks": " mother had risk of nodule {} and residual",
    "white space": " \n \t ",
}


def coded_findings(codes: str) -> set[str] | None:
    """The NIH findings among a report's manual codes, joined by `;`. None if it was not coded."""
    forms = set()
    for code in codes.split(";"):
        head, *qualifiers = map(fold, code.split("/"))
        forms |= {head, *(f"{head}/{qualifier}" for qualifier in qualifiers)}
    if forms <= {"", "no indexing"}:
        return None
    return {_BY_CODE[form] for form in forms if form in _BY_CODE}


def named_findings(concepts: Iterable[int], ontology: Ontology) -> set[str]:
    """The NIH findings among these concepts."""
    names = (fold(ontology.concepts[v].name) for v in concepts)
    return {_BY_NAME[name] for name in names if name in _BY_NAME}


def agreement(pairs: Iterable[tuple[set, set]]) -> dict[str, float]:
    """Micro precision, recall and F1 of (found, true) sets. NaN where there is nothing to count."""
    both = found = true = 0
    for ours, theirs in pairs:
        both, found, true = both + len(ours & theirs), found + len(ours), true + len(theirs)
    shares = {"precision": (both, found), "recall": (both, true), "f1": (2 * both, found + true)}
    return {name: part / whole if whole else float("nan") for name, (part, whole) in shares.items()}


def reports(archive: Path) -> Iterator[tuple[int, str | None, str]]:
    """Each report's number, usable text and manual codes."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.endswith(".xml") and (file := tar.extractfile(member)):
                root = ElementTree.parse(file).getroot()
                parts = (f"{p.get('Label')}: {p.text or ''}" for p in root.iter("AbstractText"))
                codes = ";".join(code.text or "" for code in root.iter("major"))
                yield int(Path(member.name).stem), findings_text("\n".join(parts)), codes


def speed(texts: list[str], chest: Ontology, terms: int = 300_000, count: int = 20_000) -> None:
    """With invented terms made of the reports' words, and no sentence that repeats."""
    rng, words = random.Random(0), sorted({word for text in texts for word in text.split()})
    extra = [Concept(f"X{n}", " ".join(rng.sample(words, 3))) for n in range(terms)]
    ontology, start = Ontology([*chest.concepts, *extra], []), time.process_time()
    match, built = make_matcher(ontology), time.process_time()
    for n in range(count):
        match(findings_text("FINDINGS: " + texts[n % len(texts)].replace(".", f" n{n}.")) or "")
    rate = count / (time.process_time() - built)
    print(f"{terms:,} terms: {built - start:.1f} s to build, then {rate:,.0f} reports a second")


def growth(chest: Ontology, sizes: tuple[int, int] = (67_000, 271_000)) -> None:
    """Linear time shows as a ratio near 4. Numbers keep the parts from repeating."""
    print(f"{'CPU seconds for':26}", *(f"{size // 1000:4} kB" for size in sizes), " ratio")
    for shape, part in SHAPES.items():
        seconds = []
        for size in sizes:
            text = "".join(part.format(size + n) for n in range(size // len(part.format(size))))
            match, start = make_matcher(chest), time.process_time()
            report = f"FINDINGS: No edema{text} effusion"
            match(findings_text(report) or report)  # time the matcher even if it is unreadable
            seconds.append(time.process_time() - start)
        print(f"{shape:26}", *(f"{s:7.2f}" for s in seconds), f"{seconds[1] / seconds[0]:6.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, nargs="?")
    parser.add_argument("--half", choices=["even", "odd"], default="even")
    parser.add_argument("--write", type=Path, help="remake data/openi/mentions.csv here")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if options.archive is None:
        if options.write or options.speed:
            parser.error("--write and --speed need the archive")
        growth(load_ontology())
        return
    ontology, read = load_ontology(), list(reports(options.archive))
    match = make_matcher(ontology)
    scored = [
        (match(text or ""), true)
        for number, text, codes in read
        if number % 2 == (options.half == "odd") and (true := coded_findings(codes)) is not None
    ]
    for uncertain in (False, True):
        figures = agreement(
            (named_findings(found.concepts(uncertain=uncertain), ontology), true)
            for found, true in scored
        )
        print(
            f"{len(scored):,} {options.half} reports, uncertain as "
            f"{'present' if uncertain else 'absent'}:",
            *(f"{name} {value:.4f}" for name, value in figures.items()),
        )
    if options.write:
        cells = {}
        for number, text, _ in read:
            ids = ([ontology.concepts[v].id for v in sorted(kind)] for kind in match(text or ""))
            cells[f"CXR{number}"] = ["|".join(kind) if text else "?" for kind in ids]
        rows = read_table(bundled("data", "openi", "rows.csv"))
        lines = [[key, *cells[study]] for key, study in rows[["id", "patient"]].to_numpy()]
        write_table(pd.DataFrame(lines, columns=["id", *Mentions._fields]), options.write)
    if options.speed:
        speed([text for _, text, _ in read if text], ontology)


if __name__ == "__main__":
    main()
