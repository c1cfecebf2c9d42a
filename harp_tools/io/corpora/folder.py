"""A user's own folder of images, with one table that lists them."""

from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.io.corpora import classes
from harp_tools.io.corpora import download as dl
from harp_tools.io.data.cells import is_finding
from harp_tools.io.data.columns import candidates, is_ticked, key
from harp_tools.io.data.flags import is_worded
from harp_tools.io.data.listing import Listing, read_listing
from harp_tools.io.data.patients import leak_notes
from harp_tools.io.data.rows import VIEWS
from harp_tools.io.progress import Progress, metered
from harp_tools.io.tables import check_keys

__all__: list[str] = []

# Names of our own columns, in the output or on the way to it.
_RESERVED = ("concepts", "label", "labels", "file", "filename", "path", "patient", "study")
_WORKING = ("present", "uncertain")
# A column with a longer cell is prose, which may be a report, and is no subgroup.
_SUBGROUP_CHARACTERS = 60


def read(request: dl.Request) -> dl.Download:
    if (path := request.table or _only_table(request.source)) is None:
        return classes.read(request)
    listing = read_listing(path, "image", reports=True)
    table, roles = listing.table, listing.roles
    images = _identify(listing, path)
    found = dl.Download(
        request.root.name, f"A folder ({path.name})", images, "labels", "The labels in the table",
        unit="image", notes=list(listing.notes),
    )  # fmt: skip
    if (tree := request.root / classes.HIERARCHY).is_file() and tree != path:
        found.hierarchy = tree
    if listing.patients is None:
        found.notes.append(
            "With no 'patient' column, each study counts as one patient. "
            "If studies share patients, add it, or they may leak across splits."
        )
    elif blank := int((listing.patients == "").sum()):
        found.notes.append(f"Images with no patient, whose studies count as one each: {blank:,}.")
    images["view"] = _views(table[roles["view"]], found.notes) if "view" in roles else "unknown"
    if listing.splits is not None:
        images["split"] = listing.splits
    root = request.images or request.root
    images["image"] = _locate(table[roles["image"]], root, path, request.progress)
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


def _only_table(source: Path) -> Path | None:
    if source.is_file():
        return source
    patterns = ("[!.]*.[ct]sv", "[!.]*.[CT]SV", "[!.]*.[ct]sv.gz")
    tables = sorted({path for pattern in patterns for path in source.glob(pattern)})
    tables = [path for path in tables if path.name != classes.HIERARCHY]
    if len(tables) > 1:
        found = ", ".join(path.name for path in tables[:5])
        raise HarpError(f"{source} holds {found}. Name the table of images with --table.")
    return tables[0] if tables else None


def _locate(files: pd.Series, root: Path, table: Path, progress: Progress) -> list[str]:
    """Each file at its path below `root`; a bare name may lie in any folder there."""
    by_name: dict[str, list[str]] = {}
    for path in dl.walk(root, progress):
        name = Path(path).name.casefold()
        for form in {name, dl.stem(name)}:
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
    if findings.uncertain is not None:
        images["uncertain"] = ["|".join(row) for row in findings.uncertain]
    return []
