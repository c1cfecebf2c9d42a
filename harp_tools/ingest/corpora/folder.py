"""A user's own folder of images, with one table that lists them."""

import os
from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.ingest.corpora import classes, metadata
from harp_tools.ingest.corpora import download as dl
from harp_tools.ingest.corpora.layout import folder_splits
from harp_tools.io.data.cells import NO_FINDING, is_finding
from harp_tools.io.data.columns import candidates, is_ticked, key
from harp_tools.io.data.flags import is_worded
from harp_tools.io.data.listing import Listing, read_listing
from harp_tools.io.data.rows import VIEWS
from harp_tools.io.progress import Progress, metered
from harp_tools.io.tables import check_keys, check_names

# Names of our own columns, in the output or on the way to it.
_RESERVED = ("concepts", "label", "labels", "file", "filename", "path", "patient", "study")
_WORKING = ("present", "uncertain", "negated")
# A column with a longer cell is prose, which may be a report, and is no subgroup.
_SUBGROUP_CHARACTERS = 60


def read(request: dl.Request) -> dl.Download:
    root = request.images or request.root
    files = list(dl.walk(root, request.progress))
    path = request.table or metadata.only_table(request.source)
    if path is not None:
        listing = read_listing(path, "image")
    elif (inner := metadata.inner_tables(root, files)) is not None:
        listing = inner
    else:
        return classes.read(root, files, request.progress)
    table, roles, notes = listing.table, listing.roles, list(listing.notes)
    if table.empty:
        raise HarpError(f"The tables in {request.root} list no images. Add a line for each.")
    images = _identify(listing)
    images[dl.GROUP] = listing.groups(notes)
    images["view"] = _views(table[roles["view"]], notes) if "view" in roles else "unknown"
    images["image"] = _locate(listing, root, files, request.progress)
    if listing.splits is not None:
        images["split"] = listing.splits
    elif not request.random:
        images["split"] = _splits(images["image"], root, notes)
    download = dl.Download(
        request.root.name, f"A folder ({listing.path.name})", images, "The labels in the table",
        unit="image", notes=notes,
    )  # fmt: skip
    if (tree := request.root / classes.HIERARCHY).is_file() and tree != path:
        download.hierarchy = tree
    texts = [name for name in candidates(table, "text") if not is_ticked(table[name])]
    unused = listing.others
    if _wants_reports(listing, texts, request.concepts_from):
        download.report = _reports(listing, texts, images["study"]).get
        notes.append(f"The reports are read from: {', '.join(texts)}.")
        unused += listing.findings.flags if listing.findings else ()
    else:
        _add_labels(download, listing)
    if roles.get("view", "view").casefold() != "view":
        unused.append(roles["view"])  # it tells AP from PA, which `view` no longer does
    for name in (name for name in table.columns if name in unused and name not in texts):
        if name in _WORKING or table[name].str.len().max() > _SUBGROUP_CHARACTERS:
            notes.append(f"The column {name!r} is not copied: it is no subgroup.")
        elif name.casefold() not in _RESERVED:
            images[name] = table[name]
            download.subgroups.append(name)
    return download


def _identify(listing: Listing) -> pd.DataFrame:
    """Each image's id, study and patient."""
    table, roles, named = listing.table, listing.roles, listing.patients
    ids = table[roles["id"]]
    study = table[roles["study"]] if "study" in roles else ids
    if key(str(study.name)) in ("study", "studyid"):
        check_keys(study, listing.path, unique=False)
    study = study.mask(study == "", ids)
    patient = study if named is None else named.mask(named == "", "study " + study)
    if "study" in roles and "patient" not in roles and (named is None or named.name == study.name):
        patient = "study " + study  # by which an audit knows that the patients are not known
    if patient.groupby(study).nunique().gt(1).any():  # studies may be numbered within a patient
        study = patient + "_" + study
    return pd.DataFrame({"id": ids, "study": study, "patient": patient})


def _views(column: pd.Series, notes: list[str]) -> pd.Series:
    views = dl.views(column)
    if (odd := views == "other").any():
        counts = list(column[odd].value_counts().items())[:10]
        notes.append(
            "Views that count as neither frontal nor lateral: "
            f"{', '.join(f'{str(view)[:40]!r} ({n:,})' for view, n in counts)}. "
            f"If one is misspelt, write one of {', '.join(VIEWS)}."
        )
    return views


def _splits(files: pd.Series, root: Path, notes: list[str]) -> list[str]:
    """The split that each file's folders give, or blanks if they give fewer than two."""
    inside = [Path(file) if Path(file).is_relative_to(root) else root for file in files]
    places = [file.relative_to(root).parent.parts for file in inside]
    try:
        splits = folder_splits(set(places))[1]
    except HarpError as error:
        raise HarpError(f"{error} Or add a 'split' column, or use --split random.") from None
    if len(set(splits.values())) < 2:
        return [""] * len(files)
    notes.append("With no 'split' column, the images' folders give the split.")
    return [splits.get(place, "") for place in places]


def _locate(listing: Listing, root: Path, paths: list[str], progress: Progress) -> list[str]:
    """Each file at its path below `root`; a bare name may lie in any of the `paths` there."""
    by_name: dict[str, list[str]] = {}
    for path in paths:
        name, folder = Path(path).name.casefold(), Path(path).parent.relative_to(root)
        for form in {name, dl.stem(name), (folder / dl.stem(name)).as_posix().casefold()}:
            by_name.setdefault(form, []).append(path)
    files, located = listing.table[listing.roles["image"]], []
    for line, name in metered(list(files.items()), progress, "Checking images"):
        exact = root / name
        there = os.path.isfile(exact)  # noqa: PTH113 (Path's raises on too long a name)
        matches = [str(exact)] if there else by_name.get(name.casefold(), [])
        if len(matches) > 1:
            raise HarpError(
                f"{listing.path}, line {line}: {name!r} could be {matches[0]} or {matches[1]}. "
                "Give its folder and suffix too."
            )
        located.append(matches[0] if matches and Path(matches[0]).stat().st_size else "")
    check_names(located)
    return located


def _wants_reports(listing: Listing, texts: list[str], origin: str | None) -> bool:
    if origin is not None:
        return origin == "reports"
    if not texts or (findings := listing.findings) is None:
        return bool(texts)
    # Beside reports, yes and no more often describe the patient than label the image.
    worded = (is_worded(listing.table[name]) and not is_finding(name) for name in findings.flags)
    return findings.column is None and all(worded)


def _reports(listing: Listing, texts: list[str], studies: pd.Series) -> dict[str, str]:
    """Each study's report, from the columns `texts`."""
    path = listing.path
    if not texts:
        raise HarpError(f"{path} has no 'text' column of reports. Add it, or use its labels.")
    if varying := [name for name in texts if name in listing.varying]:
        raise HarpError(
            f"{path}: lines of one image differ in {varying[0]!r}. Join each image's reports."
        )
    reports: dict[str, dict[str, None]] = {}
    for name in texts:
        heading = f"{key(name).upper()}: " if key(name) in ("findings", "impression") else ""
        for study, text in zip(studies, listing.table[name], strict=True):
            if text:
                reports.setdefault(study, {})[heading + text] = None
    return {study: "\n\n".join(parts) for study, parts in reports.items()}


def _add_labels(download: dl.Download, listing: Listing) -> None:
    images, findings = download.images, listing.findings
    if findings is None:
        images["present"] = "?"
        download.notes.append("With no 'concepts', 'text' or 0/1 column, all concepts are unknown.")
        return
    download.notes += findings.notes
    images["present"] = findings.cells()
    cells = listing.table[findings.column].unique() if findings.column else findings.flags
    download.names_healthy = any(fold(cell) in NO_FINDING for cell in cells)
    if findings.uncertain is not None:
        images["uncertain"] = ["|".join(row) for row in findings.uncertain]
