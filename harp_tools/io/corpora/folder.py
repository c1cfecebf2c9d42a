"""A user's own folder of images, with one table that lists them."""

from pathlib import Path

import pandas as pd

from harp_core import HarpError
from harp_tools.io.corpora import download as dl
from harp_tools.io.tables import check_keys, read_table

__all__: list[str] = []

_FILE = ("image", "file", "filename", "path")
_LABELS = ("concepts", "label", "labels")
_TEXT = ("text", "report", "findings", "impression")
_KNOWN = (*_FILE, *_LABELS, *_TEXT, "id", "patient", "study", "split", "view")
_ALIASES = {f"{name}{gap}id": name for name in ("patient", "study") for gap in ("_", "")}
# A column with a longer cell is prose, which may be a report, and is no subgroup.
_SUBGROUP_CHARACTERS = 60


def read(request: dl.Request) -> dl.Download:
    path = request.table or _only_table(request.source)
    table = read_table(path, optional=[*_KNOWN, *_ALIASES])
    for alias, name in _ALIASES.items():
        if name not in table:
            table = table.rename(columns={alias: name})
    if (column := next((name for name in _FILE if name in table), None)) is None:
        raise HarpError(
            f"{path} has no column 'image'; it has: {', '.join(table.columns[:20])}. "
            "Add one with each image's file name."
        )
    files = table[column].str.replace("\\", "/")
    check_keys(files, path)
    images = pd.DataFrame({"id": table.get("id", files)})
    check_keys(images["id"], path)
    for name, fallback in (("study", "id"), ("patient", "study")):
        images[name] = table.get(name, images[fallback])
        check_keys(images[name], path, unique=False)
    if "study" in table and "patient" in table:  # studies may be numbered within a patient
        shared = images.groupby("study")["patient"].nunique().gt(1).any()
        images["study"] = images["patient"] + "_" + images["study"] if shared else images["study"]
    images["view"] = dl.views(table["view"]) if "view" in table else "unknown"
    if "split" in table:
        images["split"] = dl.splits(table["split"], path)
    images["image"] = _locate(files, request.images or request.root, path)
    found = dl.Download(
        request.root.name, f"A folder ({path.name})", images, "labels", "The labels in the table",
        unit="image",
    )  # fmt: skip
    if "patient" not in table:
        found.notes.append("With no 'patient' column, each study counts as one patient.")
    if (odd := images["view"] == "other").any():
        counts = list(table["view"][odd].value_counts().items())[:10]
        found.notes.append(
            "Views that count as neither frontal nor lateral: "
            f"{', '.join(f'{str(view)[:40]!r} ({n:,})' for view, n in counts)}. "
            f"If one is misspelt, write one of {', '.join(dl.VIEWS)}."
        )
    others = [c for c in table.columns if c not in _KNOWN and not c.startswith("Unnamed: ")]
    used = _concepts(found, table, others, request.concepts_from, path)
    for name in (name for name in others if name not in used):
        if name in ("present", "uncertain") or table[name].str.len().max() > _SUBGROUP_CHARACTERS:
            found.notes.append(f"The column {name!r} is not copied: it is no subgroup.")
        else:
            images[name] = table[name]
            found.subgroups.append(name)
    return found


def _only_table(source: Path) -> Path:
    if source.is_file():
        return source
    patterns = ("[!.]*.[ct]sv", "[!.]*.[CT]SV", "[!.]*.[ct]sv.gz")
    tables = sorted({path for pattern in patterns for path in source.glob(pattern)})
    if len(tables) != 1:
        found = ", ".join(path.name for path in tables[:5]) or "no CSV file"
        raise HarpError(f"{source} holds {found}. Name the table of images with --table.")
    return tables[0]


def _locate(files: pd.Series, root: Path, table: Path) -> list[str]:
    """Each file at its path below `root`; a bare name may lie in any folder there."""
    by_name: dict[str, list[str]] = {}
    for path in dl.walk(root):
        name = Path(path).name.casefold()
        for key in {name, dl.stem(name)}:
            by_name.setdefault(key, []).append(path)
    found = []
    for line, name in files.items():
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
    found: dl.Download, table: pd.DataFrame, others: list[str], origin: str | None, path: Path
) -> list[str]:
    """Fill in the labels or the reports, and give the 0/1 columns that this used up."""
    images = found.images
    column = next((name for name in _LABELS if name in table), None)
    texts = [name for name in _TEXT if name in table]
    values = {name: set(table[name].str.casefold()) - {""} for name in others}
    flags = [name for name in others if values[name] and values[name] <= dl.FLAGS.keys()]
    if origin == "reports" or (origin is None and texts and not column and not flags):
        if not texts:
            raise HarpError(f"{path} has no 'text' column of reports. Add it, or use its labels.")
        reports: dict[str, dict[str, None]] = {}
        for name in texts:
            heading = f"{name.upper()}: " if name in ("findings", "impression") else ""
            for study, text in zip(images["study"], table[name], strict=True):
                if text:
                    reports.setdefault(study, {})[heading + text] = None
        found.report = {study: "\n\n".join(parts) for study, parts in reports.items()}.get
        found.concepts_from, found.concept_source = "reports", "Concepts matched in the reports"
    elif column:
        images["present"] = table[column]
    elif flags:
        images[["present", "uncertain"]] = dl.flagged(table, flags, path)
        found.notes.append(f"The 0/1 columns are the labels: {', '.join(flags)}.")
        return flags
    else:
        images["present"] = "?"
        found.notes.append("With no 'concepts', 'text' or 0/1 column, all concepts are unknown.")
    return []
