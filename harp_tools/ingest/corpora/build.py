"""The steps from a download to ``rows.csv``, the same for every corpus."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.ingest.corpora import chexpert, folder, mimic, nih, openi, output
from harp_tools.ingest.corpora.cohort import (
    Cohort,
    Funnel,
    assign_split,
    check_split,
    make_rows,
    whole_patients,
)
from harp_tools.ingest.corpora.download import Download, Request
from harp_tools.ingest.corpora.labels import Translator, join
from harp_tools.io.data.restricted import is_restricted
from harp_tools.io.data.rows import SPLITS, lasting_rng
from harp_tools.io.files import user_path
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, metered, silent

# Each corpus's reader, and where its concepts can come from.
_CORPORA = {
    "mimic": (mimic.read, ("reports", "chexpert", "negbio")),
    "chexpert": (chexpert.read, ("labels",)),
    "nih": (nih.read, ("labels",)),
    "openi": (openi.read, ("codes", "reports")),
    "folder": (folder.read, ("labels", "reports")),
}
_MENTIONS = ["present", "uncertain", "negated"]


def prepare(
    corpus: str,
    source: str | Path,
    out: str | Path,
    *,
    ontology: str | Path = "chest",
    views: str | None = None,
    uncertain: str = "absent",
    unit: str | None = None,
    split: str | None = None,
    seed: int = 0,
    concepts_from: str | None = None,
    labels: str | Path | None = None,
    images: str | Path | None = None,
    reports: str | Path | None = None,
    table: str | Path | None = None,
    matcher: str = "patterns",
    index: str | Path | None = None,
    restricted: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Cohort:
    """Check a download, and write ``rows.csv`` and ``cohort.json`` in ``out``.

    ``corpus`` is ``mimic``, ``chexpert``, ``nih``, ``openi`` or ``folder``, and the options are
    those of ``harp prepare``.

    A choice left as None follows the download: frontal views if it names views, the official split
    if it has one, and study rows (image rows for ``nih`` and ``folder``). ``uncertain`` is
    "absent", "present", or "drop" to exclude the images that have an uncertain finding. Concepts
    that come from reports also give ``mentions.csv``. The data are ``restricted`` also if the
    corpus is, or if the ``cohort.json`` in ``source`` or ``out`` says so. ``overwrite`` replaces
    tables that were edited, or that came from another source.
    """
    progress = progress or silent
    _choose("The corpus", corpus, list(_CORPORA))
    read, origins = _CORPORA[corpus]
    _choose("--views", views, ("frontal", "lateral", "all"))
    _choose("--uncertain", uncertain, ("absent", "present", "drop"))
    _choose("--unit", unit, ("study", "image"))
    _choose("--split", split, ("official", "random"))
    _choose("--matcher", matcher, ("patterns", "quickumls"))
    _choose(f"For {corpus}, --concepts-from", concepts_from, origins)
    rng = lasting_rng(seed)
    for option, value, owner in (("--reports", reports, "mimic"), ("--table", table, "folder")):
        if value is not None and corpus != owner:
            raise HarpError(f"{option} is for `harp prepare {owner}` only. Leave it out.")
    paths = {"images": images, "reports": reports, "table": table}
    given = {name: _existing(path) for name, path in paths.items() if path is not None}
    request = Request(
        _existing(source), concepts_from, random=split == "random", progress=progress, **given
    )
    out = user_path(out)
    # Which download it is, and not what it holds, so that it may grow.
    origin = [corpus, str(request.root), request.table and str(request.table)]
    reads = [source, ontology, labels, table]
    target = Output(out / "rows.csv", "prepare", origin=origin, reads=reads, overwrite=overwrite)
    output.check_out(target)
    graph = load_ontology(ontology, progress=progress)
    translator = Translator(graph, None if labels is None else _existing(labels))

    progress(f"Checking {request.source}")
    found = read(request)
    if found.images.empty:
        raise HarpError(f"The tables in {request.root} list no images. Add a line for each.")
    if found.report is None and (matcher != "patterns" or index or reports):
        raise HarpError(
            f"The concepts come from {found.concepts_from} here, so no report is read. "
            "Leave out --matcher, --index and --reports."
        )
    if found.report is not None and labels is not None:
        raise HarpError("The concepts come from reports here, not labels. Leave out --labels.")
    funnel = Funnel(found.images)
    views, split = _select(funnel, found, views, split)
    if found.report is None:
        funnel.drop("no labels", funnel.images["present"].isna(), "Check the table of labels.")
    else:
        _match(funnel, found.report, graph, matcher, index, progress)
    _concepts(funnel, found, uncertain, translator)

    kept = funnel.images
    kept["patient"] = whole_patients(kept, split == "official")
    kept["split"] = assign_split(kept, split == "official", rng, found.notes)
    if found.review:
        found.notes += found.review(kept)
    unit = unit or found.unit
    named = ["view"] if (kept["view"] != "unknown").any() else []
    rows = make_rows(kept, unit, named + found.subgroups)
    if found.names_healthy and not rows["concepts"].str.contains("|", regex=False).any():
        rows["label"] = rows["concepts"].replace("", "No Finding")
    mentions = None
    if found.report is not None:
        keys = kept.drop_duplicates("study") if unit == "study" else kept
        by_row = keys.set_index("study" if unit == "study" else "id")[_MENTIONS]
        mentions = rows[["id"]].join(by_row, on="id")
    files = {"source": request.source, "ontology": ontology, "labels": labels, "index": index}
    files |= paths
    choices = {
        "corpus": corpus, "views": views, "uncertain": uncertain, "unit": unit, "split": split,
        "seed": seed, "concepts_from": found.concepts_from,
        "matcher": matcher if found.report else None,
    } | {name: path and str(path) for name, path in files.items()}  # fmt: skip
    parts = {name: rows["patient"][rows["split"] == name] for name in SPLITS}
    cohort = Cohort(
        title=found.title,
        layout=found.layout,
        unit=unit,
        concept_source=found.concept_source,
        restricted=restricted or found.restricted or any(map(is_restricted, (request.root, out))),
        choices=choices,
        listed=funnel.listed,
        excluded=funnel.excluded,
        kept=funnel.count("Kept"),
        splits={name: {"rows": len(p), "patients": p.nunique()} for name, p in parts.items()},
        unmapped=dict(translator.unmapped.most_common()),
        notes=found.notes,
    )
    output.write(target, rows, mentions, cohort, found.hierarchy)
    return cohort


def _choose(option: str, value: str | None, allowed: Sequence[str]) -> None:
    if value is not None and value not in allowed:
        raise HarpError(f"{option} cannot be {value!r}. Choose {' or '.join(allowed)}.")


def _existing(path: str | Path) -> Path:
    if not (real := user_path(path)).exists():
        raise HarpError(f"{path} does not exist. Check the path.")
    # A linked table stays among its neighbours, where its images are.
    return real.resolve() if real.is_dir() else real.parent.resolve() / real.name


def _select(
    funnel: Funnel, found: Download, views: str | None, split: str | None
) -> tuple[str, str]:
    """Exclude by file, view and split. Gives the two choices as they were settled."""
    listed = funnel.images
    official = "split" in listed and (listed["split"] != "").any()
    if split == "official" and not official:
        raise HarpError(
            "This download has no official split. Add its files, or use --split random."
        )
    split = split or ("official" if official else "random")
    if views is None:
        views = "frontal" if listed["view"].isin(["frontal", "lateral"]).any() else "all"
        if views == "all":
            found.notes.append("The tables name no frontal or lateral views, so all are kept.")
    if (piped := listed["image"].str.contains("|", regex=False)).any():
        raise HarpError(
            f"{listed['image'][piped].iloc[0]} has a '|' in it, the mark that joins a study's "
            "images. Rename the file or its folder."
        )
    remedy = "Unpack the images beside the tables, or give their folder with --images."
    funnel.drop("report lists no image", funnel.images["id"] == "", remedy)
    funnel.drop("image file absent or empty", funnel.images["image"] == "", remedy)
    if views != "all":
        funnel.drop("view not given", funnel.images["view"] == "unknown", "Use --views all.")
        funnel.drop(f"view not {views}", funnel.images["view"] != views, "Use --views all.")
    if split == "official":
        funnel.drop("in no official split", funnel.images["split"] == "", "Use --split random.")
        check_split(funnel.images)
    return views, split


def _match(
    funnel: Funnel,
    report: Callable[[str], str | None],
    ontology: Ontology,
    name: str,
    index: str | Path | None,
    progress: Progress,
) -> None:
    from harp_tools.ingest.reports.language import vocabulary
    from harp_tools.ingest.reports.matcher import make_matcher
    from harp_tools.ingest.reports.sections import findings_text

    match = make_matcher(ontology, name=name, index=None if index is None else _existing(index))
    studies = funnel.images["study"].unique().tolist()
    absent, cells, terms = set(), {}, vocabulary(ontology)
    progress(f"Reading reports: {len(studies):,}")
    for study in metered(studies, progress, "Reading reports"):
        if (text := report(study)) is None:
            absent.add(study)
        elif (findings := findings_text(text, terms)) is not None:
            mentions = match(findings)
            kinds = (mentions.present, mentions.uncertain, mentions.negated)
            cells[study] = [join([ontology.concepts[v].id for v in kind]) for kind in kinds]
    remedy = "Check that the reports belong to these images."
    funnel.drop("no report", funnel.images["study"].isin(absent), remedy)
    funnel.drop(
        "no usable English section in the report", ~funnel.images["study"].isin(cells), remedy
    )
    table = pd.DataFrame(list(cells.values()), list(cells), _MENTIONS)
    funnel.images = funnel.images.drop(columns=_MENTIONS, errors="ignore").join(table, on="study")


def _concepts(funnel: Funnel, found: Download, uncertain: str, translator: Translator) -> None:
    if uncertain == "drop" and "uncertain" in funnel.images:
        doubtful = funnel.images["uncertain"] != ""
        funnel.drop("an uncertain finding", doubtful, "Use --uncertain absent or present.")
    images = funnel.images
    cells = images["present"]
    if uncertain == "present" and "uncertain" in images:
        cells = (cells + "|" + images["uncertain"]).map(lambda cell: join(cell.split("|")))
    if found.report is None:
        cells = translator.translate(cells, codes=found.concepts_from == "codes")
    images["concepts"] = cells
