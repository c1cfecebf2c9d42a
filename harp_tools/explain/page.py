"""Explanations as one HTML page, which needs no other file and no network."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harp_tools.explain.model import Explanations, PathModel
from harp_tools.explain.results import steps
from harp_tools.explain.rows import Rows, in_restricted_folder
from harp_tools.io.provenance import portable
from harp_tools.render import pages

#: Rows on the page. Among more, this many each of the errors and the strangers are shown.
MOST, EACH_KIND = 100, 25
#: Pixels along a picture's longer side, and other classes named for each row.
SIDE, RUNNERS_UP = 320, 3


def render(
    model: PathModel, rows: Rows, coded: Explanations, findings: list[str], notes: list[str]
) -> str:
    wrong = (rows.labels != "") & (coded.leaf != rows.leaves)
    sections = _sections(coded, wrong)
    shown = np.concatenate([chosen for _, chosen, _ in sections])
    files = [file for row in shown for file in rows.images(row)]
    restricted = rows.restricted or in_restricted_folder(files)
    cards = dict(zip(shown, _answers(model, rows, coded, shown), strict=True))
    for row, card in cards.items():
        card |= {"wrong": wrong[row], "id": f"Row {row + 1:,} of details.csv", "pictures": []}
        if not restricted:
            path = Path(rows.ids[row])  # the page gets passed on, so it names no author's folder
            card["id"] = path.name if path.is_absolute() else rows.ids[row]
            card["pictures"] = [pages.picture(file, SIDE) for file in rows.images(row)]
    if rows.unreadable and restricted:
        notes = [*notes, f"Files that could not be read: {len(rows.unreadable):,}."]
    else:
        notes = [*notes, *rows.unreadable.values()]
    names = [model.nodes[leaf].name for leaf in model.leaves]
    counts = np.bincount(coded.leaf[~coded.far], minlength=len(model.tree.parent))[model.leaves]
    return pages.render(
        Path(__file__).with_name("page.html.j2"),
        title=f"Explanations: {rows.title}",
        model=model,
        encoder=portable(model.encoder.get("encoder", "an unnamed encoder")),
        classes=sorted(zip(names, counts, strict=True), key=lambda pair: pair[0].casefold()),
        sections=[(title, [cards[i] for i in chosen], total) for title, chosen, total in sections],
        restricted=restricted,
        findings=findings,
        notes=notes,
    )


def _sections(coded: Explanations, wrong: np.ndarray) -> list[tuple[str, np.ndarray, int]]:
    """Each section's title, the rows that it shows, and how many there are of their kind."""

    def in_turn(marked: np.ndarray, most: int) -> np.ndarray:
        """One row of each class, then a second of each, and so on."""
        rows = np.flatnonzero(marked)
        turn = pd.Series(rows).groupby(coded.leaf[rows]).cumcount().to_numpy()
        return rows[turn.argsort(kind="stable")[:most]]

    errors, others = wrong & ~coded.far, ~wrong & ~coded.far
    most = MOST if len(wrong) <= MOST else EACH_KIND
    mistaken, strange = in_turn(errors, most), in_turn(coded.far, most)
    classes = min(len(np.unique(coded.leaf[others])), MOST)
    examples = in_turn(others, max(MOST - len(mistaken) - len(strange), classes))
    sections = [
        ("Wrong answers", mistaken, errors.sum()),
        ("Strangers", strange, coded.far.sum()),
        ("By class", examples[coded.leaf[examples].argsort(kind="stable")], others.sum()),
    ]
    return [section for section in sections if section[2]]


def _answers(
    model: PathModel, rows: Rows, coded: Explanations, shown: np.ndarray
) -> list[dict[str, Any]]:
    """What the page says of each of the rows `shown`, but for its id and pictures."""
    coded, tree = Explanations(*(part[shown] for part in coded)), model.tree
    names = [node.name for node in model.nodes]
    only_child = (np.bincount(tree.parent + 1)[tree.parent + 1] == 1) & (tree.parent >= 0)
    chances = model.probabilities(rows.features[rows.rows[shown]], model.leaves)
    atoms, weights, probabilities = steps(model, coded, cut=False)
    kept, answers = model.kept(coded), []
    for i, row in enumerate(shown):
        path = [
            (j, names[j], None if only_child[j] else weight, chance, j in kept[i])
            for j, weight, chance in zip(atoms[i], weights[i], probabilities[i], strict=True)
            if j >= 0
        ]
        sure = {j: name if p >= 0.5 else f"Perhaps {name}" for j, name, _, p, keep in path if keep}
        others = [v for v in np.argsort(-chances[i]) if model.leaves[v] not in coded.atoms[i]]
        known = rows.leaves[row] >= 0
        answers.append(
            {
                "steps": [step[1:] for step in path],
                "answer": sure.get(coded.leaf[i], sure[max(sure)]) if sure else None,
                "others": [(names[model.leaves[v]], chances[i, v]) for v in others[:RUNNERS_UP]],
                "label": names[rows.leaves[row]] if known else rows.labels[row],
                "known": known,
                "far": coded.far[i],
            }
        )
    return answers
