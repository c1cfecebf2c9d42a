"""A user's own folder of images, with one table that lists them."""

from dataclasses import replace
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
from harp_tools.io.data.patients import leak_notes
from harp_tools.io.data.rows import VIEWS
from harp_tools.io.progress import Progress, metered
from harp_tools.io.tables import check_keys, check_names

# Names of our own columns, in the output or on the way to it.
_RESERVED = ("concepts", "label", "labels", "file", "filename", "path", "patient", "study")
_WORKING = ("present", "uncertain")
# A column with a longer cell is prose, which may be a report, and is no subgroup.
_SUBGROUP_CHARACTERS = 60


def read(request: dl.Request) -> dl.Download:
    root = request.images or request.root
    files = list(dl.walk(root, request.progress))
    if path := request.table or metadata.only_table(request.source):
        listing = read_listing(path, "image", reports=True)
    elif inner := metadata.inner_tables(root, files):
        listing, path = inner
    else:
        return classes.read(replace(request, source=root), files)
    table, roles = listing.table, listing.roles
    images = _identify(listing, path)
    found = dl.Download(
        request.root.name, f"A folder ({path.name})", images, "labels", "The labels in the table",
        unit="image", notes=list(listing.notes),
    )  # fmt: skip
    if (tree := request.root / classes.HIERARCHY).is_file() and tree != path:
        found.hierarchy = tree
    if table.empty:
        return found
    images[dl.GROUP] = listing.groups(path, found.notes)
    if listing.patients is None and images[dl.GROUP].is_unique:
        found.notes.append(
            "With no 'patient' column, each study counts as one patient. "
            "If studies share patients, add it, or they may leak across splits."
        )
    elif listing.patients is not None and (blank := int((listing.patients == "").sum())):
        found.notes.append(f"Images with no patient, whose studies count as one each: {blank:,}.")
    images["view"] = _views(table[roles["view"]], found.notes) if "view" in roles else "unknown"
    images["image"] = _locate(table[roles["image"]], root, files, path, request.progress)
    if listing.splits is not None:
        images["split"] = listing.splits
    elif not request.random:
        images["split"] = _splits(images["image"], root, found.notes)
    texts = [name for name in candidates(table, "text") if not is_ticked(table[name])]
    unused = _concepts(found, listing, texts, request.concepts_from, path)
    if roles.get("view", "view").casefold() != "view":
        unused.append(roles["view"])  # it tells AP from PA, which `view` no longer does
    for name in (n for n in table.columns if n in (*listing.others, *unused) and n not in texts):
        if name in _WORKING or table[name].str.len().max() > _SUBGROUP_CHARACTERS:
            found.notes.append(f"The column {name!r} is not copied: it is no subgroup.")
        elif name.casefold() not in _RESERVED:
            images[name] = table[name]
            found.subgroups.append(name)

    def review(kept: pd.DataFrame) -> list[str]:
        lines = images.index[images["id"].isin(kept["id"])]
        patients = None if listing.patients is None else listing.patients[lines]
        return leak_notes(table.loc[lines], patients, kept["split"].to_numpy(), listing.others)

    found.review = review
    return found


def _identify(listing: Listing, path: Path) -> pd.DataFrame:
    table, roles = listing.table, listing.roles
    ids = table[roles["id"]]
    study = table[roles["study"]] if "study" in roles else ids
    if key(str(study.name)) in ("study", "studyid"):
        check_keys(study, path, unique=False)
    study = study.mask(study == "", ids)
    patient = study
    if listing.patients is not None:
        patient = listing.patients.mask(listing.patients == "", "study " + study)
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


def _locate(
    files: pd.Series, root: Path, paths: list[str], table: Path, progress: Progress
) -> list[str]:
    """Each file at its path below `root`; a bare name may lie in any of the `paths` there."""
    by_name: dict[str, list[str]] = {}
    for path in paths:
        name, folder = Path(path).name.casefold(), Path(path).parent.relative_to(root)
        for form in {name, dl.stem(name), (folder / dl.stem(name)).as_posix().casefold()}:
            by_name.setdefault(form, []).append(path)
    found = []
    for line, name in metered(list(files.items()), progress, "Checking images"):
        exact = root / name
        matches = [str(exact)] if _is_file(exact) else by_name.get(name.casefold(), [])
        if len(matches) > 1:
            raise HarpError(
                f"{table}, line {line}: {name!r} could be {matches[0]} or {matches[1]}. "
                "Give its folder and suffix too."
            )
        found.append(matches[0] if matches and Path(matches[0]).stat().st_size else "")
    check_names(found)
    return found


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a report in the image column, too long for a name
        return False


def _concepts(
    found: dl.Download, listing: Listing, texts: list[str], origin: str | None, path: Path
) -> list[str]:
    """Fill in the labels or the reports. Gives the columns of flags that went unused."""
    images, table, findings = found.images, listing.table, listing.findings
    # Beside reports, yes and no more often describe the patient than label the image.
    weak = findings is None or (
        findings.column is None
        and all(is_worded(table[name]) and not is_finding(name) for name in findings.flags)
    )
    if origin == "reports" or (origin is None and texts and weak):
        if not texts:
            raise HarpError(f"{path} has no 'text' column of reports. Add it, or use its labels.")
        if split := [name for name in texts if name in listing.varying]:
            raise HarpError(
                f"{path}: lines of one image differ in {split[0]!r}. Join each image's reports."
            )
        reports: dict[str, dict[str, None]] = {}
        for name in texts:
            heading = f"{key(name).upper()}: " if key(name) in ("findings", "impression") else ""
            for study, text in zip(images["study"], table[name], strict=True):
                if text:
                    reports.setdefault(study, {})[heading + text] = None
        found.report = {study: "\n\n".join(parts) for study, parts in reports.items()}.get
        found.concepts_from, found.concept_source = "reports", "Concepts matched in the reports"
        found.notes.append(f"The reports are read from: {', '.join(texts)}.")
        return list(findings.flags) if findings else []
    if findings is None:
        images["present"] = "?"
        found.notes.append("With no 'concepts', 'text' or 0/1 column, all concepts are unknown.")
        return []
    found.notes += findings.notes
    images["present"] = ["?" if row is None else "|".join(row) for row in findings.present]
    cells = table[findings.column].unique() if findings.column else findings.flags
    found.names_healthy = any(fold(cell) in NO_FINDING for cell in cells)
    if findings.uncertain is not None:
        images["uncertain"] = ["|".join(row) for row in findings.uncertain]
    return []
