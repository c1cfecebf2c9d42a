"""Miniature downloads in each corpus's layout. Every id, image and sentence is invented."""

import io
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

__all__ = ["FINDINGS", "MARKER", "write_chexpert", "write_mimic", "write_nih", "write_openi"]

MARKER = "zyxwv"
FINDINGS = (
    "cardiomegaly", "atelectasis", "pleural effusion", "edema", "consolidation", "pneumothorax",
    "pneumonia", "nodule",
)  # fmt: skip
CHEXPERT = (
    "No Finding", "Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion",
    "Edema", "Consolidation", "Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion",
    "Pleural Other", "Fracture", "Support Devices",
)  # fmt: skip
_MESH = {"atelectasis": "Pulmonary Atelectasis", "edema": "Pulmonary Edema"}


class Study(NamedTuple):
    patient: int
    number: int
    split: str
    findings: list[str]
    views: list[str]


def studies(patients, seed=0, each=2):
    """Of every ten patients, six train, one validates and three test."""
    rng = np.random.default_rng(seed)
    for patient in range(1, patients + 1):
        split = {2: "validate", 3: "test", 6: "test", 9: "test"}.get(patient % 10, "train")
        for number in range(1, each + 1):
            findings = [name for name in FINDINGS if rng.random() < 0.3]
            views = ["AP"] if (patient + number) % 3 == 0 else ["PA", "LATERAL"]
            yield Study(patient, number, split, findings, views)


def write_image(path, rng, findings=()):
    """Noise, with a bright patch for each finding so that there is something to learn."""
    pixels = rng.integers(0, rng.integers(60, 160), (rng.integers(32, 40), rng.integers(32, 40)))
    for name in findings:
        row, column = divmod(FINDINGS.index(name), 3)
        pixels[10 * row : 10 * row + 9, 10 * column : 10 * column + 9] += 90
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def _sentences(findings):
    absent = [name for name in FINDINGS if name not in findings][:2]
    said = [f"There is {name}." for name in findings] + [f"No {name}." for name in absent]
    return " ".join([f"The {MARKER} is as before.", *said])


def _flags(findings):
    named = {"Lung Lesion" if name == "nodule" else name.title() for name in findings}
    return {label: "1.0" if label in (named or {"No Finding"}) else "" for label in CHEXPERT}


def write_mimic(folder, patients=60):
    """The reports lie in SOURCE, as `mimic-cxr-reports.zip`."""
    root, rng = Path(folder), np.random.default_rng(1)
    root.mkdir(parents=True, exist_ok=True)
    images, labels = [], []
    with zipfile.ZipFile(root / "mimic-cxr-reports.zip", "w") as reports:
        for study in studies(patients):
            subject, number = 90000000 + study.patient, 70000000 + 10 * study.patient + study.number
            place, keys = (
                f"files/p90/p{subject}/s{number}",
                {"subject_id": subject, "study_id": number},
            )
            reports.writestr(
                f"{place}.txt",
                f"      FINAL REPORT\n INDICATION:  ___ with {MARKER}, query fracture.\n \n"
                f" FINDINGS:\n \n {_sentences(study.findings)}\n \n"
                f" IMPRESSION:\n \n {_sentences(study.findings)}\n",
            )
            labels.append(keys | dict(sorted(_flags(study.findings).items())))
            for view in study.views:
                name = f"invented-{number}-{view.lower()}"
                write_image(root / place / f"{name}.jpg", rng, study.findings)
                images.append(
                    {"dicom_id": name, **keys, "ViewPosition": view, "split": study.split}
                )
    listed = pd.DataFrame(images)
    tables = {
        "metadata": listed.drop(columns="split"),
        "split": listed.drop(columns="ViewPosition")[::-1],  # only a join by id survives this
        "chexpert": pd.DataFrame(labels),
    }
    for name, table in tables.items():
        table.to_csv(root / f"mimic-cxr-2.0.0-{name}.csv.gz", index=False)
    return root


def write_chexpert(folder, patients=60):
    root, rng = Path(folder), np.random.default_rng(2)
    tables = {"train": [], "valid": []}
    for study in studies(patients, seed=2):
        part = "valid" if study.split == "test" else "train"
        for number, view in enumerate(study.views, 1):
            side = "Lateral" if view == "LATERAL" else "Frontal"
            place = f"{part}/patient{90000 + study.patient}/study{study.number}"
            path = f"{place}/view{number}_{side.lower()}.jpg"
            write_image(root / path, rng, study.findings)
            about = {
                "Path": f"CheXpert-v1.0-small/{path}",
                "Sex": ("Female", "Male")[study.patient % 2],
                "Age": 20 + study.patient % 70,
                "Frontal/Lateral": side,
                "AP/PA": view if side == "Frontal" else "",
            }
            tables[part].append(about | _flags(study.findings))
    for part, rows in tables.items():
        pd.DataFrame(rows).to_csv(root / f"{part}.csv", index=False)
    return root


def write_nih(folder, patients=60):
    root, rng = Path(folder), np.random.default_rng(3)
    lines = [
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,"
        "View Position,OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y]"
    ]
    lists = {"train_val": [], "test": []}
    for study in studies(patients, seed=3):
        patient = 90000 + study.patient
        name = f"{patient:08}_{study.number:03}.png"
        write_image(root / f"images_00{1 + patient % 2}" / "images" / name, rng, study.findings)
        labels = "|".join(name.split()[-1].title() for name in study.findings) or "No Finding"
        about = f"{patient},{20 + patient % 70},{'FM'[patient % 2]},{study.views[0]}"
        lines.append(f"{name},{labels},{study.number},{about},32,32,0.1,0.1")
        lists["test" if study.split == "test" else "train_val"].append(name)
    (root / "Data_Entry_2017_v2020.csv").write_text("\n".join(lines) + "\n")
    for part, names in lists.items():
        (root / f"{part}_list.txt").write_text("\n".join(names) + "\n")
    return root


def write_openi(folder, patients=60):
    """The official layout, which has one report for each patient and names no views or splits."""
    root, rng = Path(folder), np.random.default_rng(4)
    root.mkdir(parents=True, exist_ok=True)
    with tarfile.open(root / "NLMCXR_reports.tgz", "w:gz") as archive:
        for study in studies(patients, seed=4, each=1):
            uid = 9000 + study.patient
            ids = [f"CXR{uid}_IM-{uid}-{n}001" for n in range(1, len(study.views) + 1)]
            for name in ids:
                write_image(root / "NLMCXR_png" / f"{name}.png", rng, study.findings)
            codes = [f"{_MESH.get(name, name.title())}/mild" for name in study.findings]
            content = (
                f'<eCitation><uId id="CXR{uid}"/><Abstract>'
                f'<AbstractText Label="FINDINGS">{_sentences(study.findings)}</AbstractText>'
                '<AbstractText Label="IMPRESSION"/></Abstract><MeSH>'
                + "".join(f"<major>{code}</major>" for code in codes or ["normal"])
                + "</MeSH>"
                + "".join(f'<parentImage id="{name}"/>' for name in ids)
                + "</eCitation>"
            ).encode()
            member = tarfile.TarInfo(f"ecgen-radiology/{uid}.xml")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return root
