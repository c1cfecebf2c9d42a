"""An invented clinic with a marker in everything private, and a search for the markers."""

import base64
import io
import re
from contextlib import suppress

import numpy as np
import pandas as pd
from PIL import Image, UnidentifiedImageError

MARKERS = {"id": "mrnqx", "column": "colqx", "report": "repqx", "path": "dirqx"}
FINDINGS = np.array(["edema", "mass", "nodule"])
SIDE = 8


def patterns(count):
    """(count, 8, 8) grey levels: each row's picture is a pattern of its own."""
    return np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE), dtype=np.uint8)


def write_clinic(folder, patients=40, each=12, seed=0):
    """A folder of pictures with its table. Each patient has more rows than any threshold of 10."""
    (folder / "scans").mkdir(parents=True)
    who = np.arange(patients).repeat(each)
    labels = FINDINGS[np.random.default_rng(seed).integers(0, 3, len(who))]
    ids = [f"{MARKERS['id']}{patient}x{row}" for row, patient in enumerate(who)]
    for name, pattern in zip(ids, patterns(len(who)), strict=True):
        picture = Image.fromarray(pattern).resize((32, 32), Image.Resampling.NEAREST)
        picture.save(folder / "scans" / f"{name}.png")
    rows = {
        "id": ids,
        "image": [f"scans/{name}.png" for name in ids],
        "patient": [f"{MARKERS['id']}{patient}" for patient in who],
        "label": labels,
        "surname": [f"{MARKERS['column']}{patient}" for patient in who],
        "site": np.where(who < 3, f"{MARKERS['column']} ward", np.where(who % 2, "east", "west")),
        "remark": [f"Mrs {MARKERS['report']}{patient} is unwell." for patient in who],
    }
    pd.DataFrame(rows).to_csv(folder / "table.csv", index=False)
    reports = [f"There is {label}. Seen by {MARKERS['report']}." for label in labels]
    pd.DataFrame({"id": ids, "text": reports}).to_csv(folder.parent / "reports.csv", index=False)
    return folder


def shows_a_row(content, count):
    """Whether these bytes are, or embed, a picture like that of one of the first `count` rows."""
    embedded = map(base64.b64decode, re.findall(rb"base64,([A-Za-z0-9+/=]+)", content))
    for data in (content, *embedded):
        with suppress(UnidentifiedImageError):
            small = Image.open(io.BytesIO(data)).convert("L").resize((SIDE, SIDE), Image.BOX)
            both = np.vstack([np.ravel(small), patterns(count).reshape(count, -1)])
            if np.ptp(small) and np.corrcoef(both)[0, 1:].max() > 0.8:
                return True
    return False


def held(content, count):
    """The kinds of marker in a file's bytes."""
    text = re.sub(rb"base64,[A-Za-z0-9+/=]+", b"", content).lower()
    found = {kind for kind, marker in MARKERS.items() if marker.encode() in text}
    return found | {"picture"} if shows_a_row(content, count) else found
