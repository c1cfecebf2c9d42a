"""What a dictionary remembers of its training, held against the DATA that it is audited on."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harp_core import HarpError
from harp_tools.io.checkpoints import ABOUT, roster, trained_on
from harp_tools.io.data import Data
from harp_tools.io.data.rows import drawn_split
from harp_tools.io.files import read_json, user_path
from harp_tools.io.progress import Progress
from harp_tools.io.provenance import portable, same_encoder

#: With a smaller share of the rows, the training run's split would starve the probes.
LEAST_TRAINED = 0.25
RISK = "If any scored row trained it, the figures may flatter it."


class Training(NamedTuple):
    """What is known of a dictionary's training, for DATA's n rows."""

    split: np.ndarray | None  #: (n,) DATA's own, or the training run's; None to draw one.
    trained: np.ndarray  #: (n,) true if the row, or its patient, is known to have trained it.
    notes: list[str]
    atom_names: dict[int, str]  #: An anchored or supervised dictionary reserves its first atoms.
    pooled: bool = False  #: It is known to have been trained on pooled features.


def trace(
    dictionary: str | Path | None, data: Data, *, other: bool, progress: Progress
) -> Training:
    """Read a dictionary's record. Refuse another encoder's features, unless `other` allows it."""
    given, untrained = data.split if data.has_split else None, np.zeros(len(data.rows), bool)
    if dictionary is None:
        note = f"Codes do not say which rows trained their dictionary. {RISK}"
        return Training(given, untrained, [note], {})
    folder = user_path(dictionary)
    about = read_json(folder / ABOUT) if (folder / ABOUT).is_file() else {}
    inputs, settings = about.get("inputs", {}), about.get("settings", {})
    if not (isinstance(inputs, dict) and isinstance(settings, dict)):
        raise HarpError(f"{folder / ABOUT} is damaged. Copy it again.")
    encoder = str(inputs.get("encoder") or Data.encoder)
    same = same_encoder(encoder, data.encoder)
    both = (
        f"was trained on features from {portable(encoder)}, and those of {data.title} are from "
        f"{data.encoder}"
    )
    if same is False and not other:
        raise HarpError(
            f"{dictionary} {both}. Encode the images as for its training, or go on with "
            "--allow-other-encoder (in Python, allow_other_encoder=True)."
        )

    parts, notes = _parts(folder, inputs.get("data"), settings.get("seed"), data, progress)
    trained = untrained if parts is None else parts == "train"
    if same is False:
        notes.insert(0, f"The dictionary {both}. Its atoms may mean nothing here.")
    elif same is None and (parts is None or (parts == "").all()):  # known rows would settle it
        said = "names no encoder" if encoder == Data.encoder else both
        notes.append(f"The dictionary {said}, so whether these features suit it cannot be checked.")
    if given is None and parts is not None and trained.mean() >= LEAST_TRAINED:
        given = np.where(parts == "", "test", parts)
        notes.append(
            "With no 'split' column, the rows are split as in the dictionary's training, and any "
            "new patients count as test."
        )
    then, now = trained_on(folder), "tokens" if data.tokens else "pooled features"
    if then and then != now:
        notes.append(f"The dictionary was trained on {then}, so its atoms may not suit {now}.")
    reserved = inputs.get("reserved concepts")
    names = dict(enumerate(map(str, reserved))) if isinstance(reserved, list) else {}
    return Training(given, trained, notes, names, then == "pooled features")


def _parts(
    folder: Path, fingerprint: object, seed: object, data: Data, progress: Progress
) -> tuple[np.ndarray | None, list[str]]:
    """The split that each row had in training, with "" for a new one; None if unknown."""
    if (folder / roster.FILE).is_file():
        parts, absent = roster.find(roster.read(folder), data, progress)
        note = (
            f"{absent:,} of the dictionary's training rows were not found here. It keeps no names, "
            "so any other images of their patients count as held out, and may flatter it."
        )
        return parts, [note] if absent and (parts == "").any() else []
    if not fingerprint or type(seed) is not int or seed < 0:
        return None, [f"The dictionary does not say which rows trained it. {RISK}"]
    then = data if data.has_split else replace(data, split=drawn_split(data.patients, seed))
    with suppress(HarpError):  # NaN in a row that we skip: training would have refused it
        if then.fingerprint == fingerprint:
            return then.split, []
    hint = "" if data.has_split else f" If it drew a split, that was with --seed {seed}."
    return None, [
        "The dictionary has only a fingerprint of its data, which these do not match, so which "
        f"of these rows trained it cannot be checked. {RISK}{hint}"
    ]
