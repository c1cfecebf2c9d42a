"""The steps from a download to ``rows.csv``, the same for every corpus."""

from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import Ontology
from harp_tools.ingest.corpora import chexpert, folder, mimic, nih, openi, output
from harp_tools.ingest.corpora.cohort import Cohort, assign_split, make_rows, whole_patients
from harp_tools.ingest.corpora.download import Download, Request
from harp_tools.ingest.corpora.labels import Translator, join
from harp_tools.ingest.reports.matcher import Mentions, report_reader
from harp_tools.io.data.groups import leak_notes
from harp_tools.io.data.restricted import is_restricted
from harp_tools.io.data.rows import SPLITS, disagreement, lasting_rng
from harp_tools.io.files import user_path
from harp_tools.io.messages import check_choice
from harp_tools.io.ontologies import load_ontology
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Progress, metered, silent

# Each corpus's reader, and where its concepts can come from, the default first.
_CORPORA = {
    "mimic": (mimic.read, ("reports", "chexpert", "negbio")),
    "chexpert": (chexpert.read, ("labels",)),
    "nih": (nih.read, ("labels",)),
    "openi": (openi.read, ("codes", "reports")),
    "folder": (folder.read, ("labels", "reports")),
}
_MENTIONS = list(Mentions._fields)
_FROM_REPORTS = "Concepts matched in the reports"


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
    check_choice("The corpus", corpus, _CORPORA)
    read, origins = _CORPORA[corpus]
    check_choice("--views", views, ("frontal", "lateral", "all"))
    check_choice("--uncertain", uncertain, ("absent", "present", "drop"))
    check_choice("--unit", unit, ("study", "image"))
    check_choice("--split", split, ("official", "random"))
    check_choice(f"For {corpus}, --concepts-from", concepts_from, origins)
    if corpus != "folder":
        concepts_from = concepts_from or origins[0]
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
    download = read(request)
    if download.images.empty:
        raise HarpError(f"The tables in {request.root} list no images. Add a line for each.")
    concepts_from = "reports" if download.report else concepts_from or "labels"
    if download.report is None and (matcher != "patterns" or index or reports):
        raise HarpError(
            f"The concepts come from {concepts_from} here, so no report is read. "
            "Leave out --matcher, --index and --reports."
        )
    if download.report is not None and labels is not None:
        raise HarpError("The concepts come from reports here, not labels. Leave out --labels.")
    listed = download.count("Listed in the tables")
    views, split = _select(download, views, split)
    if download.report is None:
        download.drop("no labels", download.images["present"].isna(), "Check the table of labels.")
    else:
        _match(download, graph, matcher, None if index is None else _existing(index), progress)
    if uncertain == "drop" and "uncertain" in download.images:
        doubtful = download.images["uncertain"] != ""
        download.drop("an uncertain finding", doubtful, "Use --uncertain absent or present.")
    cells = download.images["present"]
    if uncertain == "present" and "uncertain" in download.images:
        cells = (cells + "|" + download.images["uncertain"]).map(lambda cell: join(cell.split("|")))
    if download.report is None:
        cells = translator.translate(cells, codes=concepts_from == "codes")
    if download.hierarchy is not None and ontology == "chest" and labels is None:
        translator.unmapped.clear()  # the folder's own hierarchy will be its ontology

    kept = download.images.assign(concepts=cells)
    kept["patient"] = whole_patients(kept, split == "official")
    kept["split"] = assign_split(kept, split == "official", rng, download.notes)
    patients = kept["patient"].mask(kept["patient"] == kept["id"], "")
    download.notes += leak_notes(kept[download.subgroups], patients, kept["split"].to_numpy())
    unit = unit or download.unit
    named = ["view"] if (kept["view"] != "unknown").any() else []
    rows = make_rows(kept, unit, named + download.subgroups)
    if download.names_healthy and not rows["concepts"].str.contains("|", regex=False).any():
        rows["label"] = rows["concepts"].replace("", "No Finding")
    mentions = make_rows(kept, unit, _MENTIONS)[["id", *_MENTIONS]] if download.report else None
    files = {"source": request.source, "ontology": ontology, "labels": labels, "index": index}
    files |= paths
    choices = {
        "corpus": corpus, "views": views, "uncertain": uncertain, "unit": unit, "split": split,
        "seed": seed, "concepts_from": concepts_from,
        "matcher": matcher if download.report else None,
    } | {name: path and str(path) for name, path in files.items()}  # fmt: skip
    parts = {name: rows["patient"][rows["split"] == name] for name in SPLITS}
    marked = download.restricted or any(map(is_restricted, (request.root, out)))
    cohort = Cohort(
        title=download.title,
        layout=download.layout,
        unit=unit,
        concept_source=_FROM_REPORTS if download.report else download.concept_source,
        restricted=restricted or marked,
        choices=choices,
        listed=listed,
        excluded=download.excluded,
        kept=download.count("Kept"),
        splits={name: {"rows": len(p), "patients": p.nunique()} for name, p in parts.items()},
        unmapped=dict(translator.unmapped.most_common()),
        notes=download.notes,
    )
    output.write(target, rows, mentions, cohort, download.hierarchy)
    return cohort


def _existing(path: str | Path) -> Path:
    if not (real := user_path(path)).exists():
        raise HarpError(f"{path} does not exist. Check the path.")
    # A linked table stays among its neighbours, where its images are.
    return real.resolve() if real.is_dir() else real.parent.resolve() / real.name


def _select(download: Download, views: str | None, split: str | None) -> tuple[str, str]:
    """Exclude by file, view and split. Gives the two choices as they were settled."""
    listed = download.images
    official = "split" in listed and (listed["split"] != "").any()
    if split == "official" and not official:
        raise HarpError(
            "This download has no official split. Add its files, or use --split random."
        )
    split = split or ("official" if official else "random")
    if views is None:
        views = "frontal" if listed["view"].isin(["frontal", "lateral"]).any() else "all"
        if views == "all":
            download.notes.append("The tables name no frontal or lateral views, so all are kept.")
    if (piped := listed["image"].str.contains("|", regex=False)).any():
        raise HarpError(
            f"{listed['image'][piped].iloc[0]} has a '|' in it, the mark that joins a study's "
            "images. Rename the file or its folder."
        )
    remedy = "Unpack the images beside the tables, or give their folder with --images."
    download.drop("report lists no image", download.images["id"] == "", remedy)
    download.drop("image file absent or empty", download.images["image"] == "", remedy)
    if views != "all":
        download.drop("view not given", download.images["view"] == "unknown", "Use --views all.")
        download.drop(f"view not {views}", download.images["view"] != views, "Use --views all.")
    if split == "official":
        download.drop("in no official split", download.images["split"] == "", "Use --split random.")
        patients, splits = download.images["patient"], download.images["split"]
        if lines := disagreement(patients, splits):
            raise HarpError(
                f"The patient {patients[lines[0]]!r} is in {' and in '.join(splits[lines])}. "
                "Mend the table, or use --split random."
            )
    return views, split


def _match(
    download: Download, ontology: Ontology, name: str, index: Path | None, progress: Progress
) -> None:
    """Add what the reports mention, and exclude the images whose report cannot be read."""
    assert download.report
    read = report_reader(ontology, name, index)
    studies = download.images["study"].unique().tolist()
    absent, cells = set(), {}
    progress(f"Reading reports: {len(studies):,}")
    for study in metered(studies, progress, "Reading reports"):
        if (text := download.report(study)) is None:
            absent.add(study)
        elif (mentions := read(text)) is not None:
            cells[study] = [join([ontology.concepts[v].id for v in kind]) for kind in mentions]
    remedy = "Check that the reports belong to these images."
    download.drop("no report", download.images["study"].isin(absent), remedy)
    unread = ~download.images["study"].isin(cells)
    download.drop("no usable English section in the report", unread, remedy)
    table = pd.DataFrame(list(cells.values()), list(cells), _MENTIONS)
    images = download.images.drop(columns=_MENTIONS, errors="ignore")
    download.images = images.join(table, on="study")
