"""What the folders above an image say: its split, and its class."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile

from harp_core import HarpError
from harp_core.ontology import fold
from harp_tools.io.data.columns import words
from harp_tools.io.data.groups import NUMBERED_FOLDER, PERSON_IN_NAME
from harp_tools.io.data.rows import SPLIT_NAMES, split_name
from harp_tools.io.tables import some

#: The folders from the source down to an image.
Place = tuple[str, ...]
_IMAGES = ("image", "images", "img", "imgs")
_MASKS = re.compile(r"(.* )?(masks|annotations?|seg(mentation)?s?|ground ?truths?|gt|labels)")
_UNSORTED = re.compile(
    r"(un|not? ?|non ?)(label(l?ed|s)?|sorted|classified|annotated|assigned|categori[sz]ed)"
    r"( (images?|imgs?|data|files|photos|pictures|scans|set))?|to (be )?(sort|label)(l?ed)?"
)


def folder_splits(places: set[Place]) -> tuple[int | None, dict[Place, str]]:
    """The depth of the folders that give the split, and the split of each place within one."""
    levels = [
        {place: split for place in places if place[depth:] and (split := _split(place[depth]))}
        for depth in range(max(map(len, places), default=0))
    ]
    for depth, splits in enumerate(levels):
        if len(set(splits.values())) > 1:
            names: dict[str, str] = {}
            for place, split in sorted(splits.items()):
                if fold(first := names.setdefault(split, place[depth])) != fold(place[depth]):
                    raise HarpError(
                        f"The folders {first!r} and {place[depth]!r} both look like the {split} "
                        "split. Join them, or move or rename the one that is not."
                    )
            return depth, splits
    # One such name alone is a split if it holds everything, and a class if it holds only images.
    for depth, splits in enumerate(levels):
        if splits and splits.keys() >= places - {()}:
            if split_name(min(splits)[depth]):
                return depth, splits
        elif doubtful := [place for place in splits if place[depth + 1 :]]:
            raise HarpError(
                f"The folder {min(doubtful)[depth]!r} looks like a split, but those beside it do "
                "not. Name them all train, val and test, or rename it, or give it as the source."
            )
    return None, {}


def _split(name: str) -> str | None:
    """The split that a folder names, as `seg_train`, `train2017` and `Training Data` do."""
    named = {SPLIT_NAMES.get(word) for word in words(name) if word.startswith(("tr", "te", "va"))}
    named.discard(None)
    return split_name(name) or (named.pop() if len(named) == 1 else None)


def folder_classes(
    places: set[Place], notes: list[str]
) -> tuple[dict[Place, str], dict[Place, Place]]:
    """The split of each place that has one, and the classes of those kept, from the top down."""
    depth, splits = folder_splits(places)
    if strays := [p for p in places if p and depth is not None and p not in splits]:
        names = sorted({"/".join(place[: (depth or 0) + 1]) for place in strays})
        notes.append(f"Folders in no split, which are left out: {some(names)}.")
    kept = _without_masks(places.difference(strays), notes)
    spellings: dict[str, str] = {}
    paths: dict[Place, Place] = {}
    for place in sorted(kept):
        names = [name for at, name in enumerate(place) if at != depth]
        # A patient's folder is no class, unless there is no other: `pT1` is a tumour's stage.
        names = [name for name in names if not PERSON_IN_NAME.match(name)] or names
        # train/Dog and test/dog are one class, and so is dog/dog.
        names = [spellings.setdefault(fold(name), name.strip()) for name in names]
        paths[place] = tuple(dict.fromkeys(names))
    paths = _without_fillers(paths)
    for place, path in paths.items():
        if any(_UNSORTED.fullmatch(" ".join(words(name))) for name in path):
            paths[place] = ()
    taught = {path for place, path in paths.items() if splits.get(place) == "train"}
    for split in ("val", "test"):
        own = {place: path for place, path in paths.items() if splits.get(place) == split}
        if taught and taught.isdisjoint(own.values()):
            paths |= _as_in_training(own, taught)
    wrappers = _wrappers(paths.values())
    return splits, _told_apart({place: path[wrappers:] for place, path in paths.items()})


def _without_masks(places: set[Place], notes: list[str]) -> set[Place]:
    """Drop the folders beside one called `images`, and refuse any other that may hold masks."""
    parents = {p[:at] for p in places for at, name in enumerate(p) if fold(name) in _IMAGES}
    beside = {
        place: name
        for place in places
        for at, name in enumerate(place)
        if place[:at] in parents and fold(name) not in _IMAGES
    }
    if beside:
        names = some(sorted(set(beside.values())))
        notes.append(f"Folders beside one called 'images', which are left out: {names}.")
    for place in sorted(kept := places - beside.keys()):
        if place and (_MASKS.fullmatch(fold(place[-1])) or _is_mask_of(place, kept)):
            raise HarpError(
                f"The folder {'/'.join(place)!r} may hold masks, and not a class. "
                "Move it out, or rename it if it is a class."
            )
    return kept


def _is_mask_of(place: Place, places: set[Place]) -> bool:
    """Whether it is a `mask` folder beside one other, which is no class such as `no_mask`."""
    if fold(place[-1]) != "mask" or len(place) < 2:
        return False
    beside = [other for other in places - {place} if other[: len(place) - 1] == place[:-1]]
    return len(beside) == 1 and "mask" not in fold(beside[0][-1])


def _parents(paths: Iterable[Place]) -> dict[str, set[Place]]:
    """Where each folder's name occurs."""
    parents = defaultdict(set)
    for path in paths:
        for at, name in enumerate(path):
            parents[name].add(path[:at])
    return parents


def _wrappers(paths: Iterable[Place]) -> int:
    """How many folders hold every class."""
    levels = zip(*(path[:-1] for path in paths if path), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _without_fillers(paths: dict[Place, Place]) -> dict[Place, Place]:
    """Drop a name that recurs, always as its folder's only subfolder, as in `cat/images`."""
    parents = _parents(paths.values())
    children = Counter(parent for above in parents.values() for parent in above)
    fillers = {
        name
        for name, above in parents.items()
        if len(inner := above - {()}) > 1 and all(children[parent] == 1 for parent in inner)
    }
    return {
        place: path[:1] + tuple(name for name in path[1:] if name not in fillers)
        for place, path in paths.items()
    }


def _as_in_training(paths: dict[Place, Place], taught: set[Place]) -> dict[Place, Place]:
    """Match a split's paths to training's by their ends. An unsorted split gets no classes."""
    wrappers = _wrappers(taught)
    is_sorted = len(set(paths.values())) > 1
    return {
        place: next(
            (t for t in sorted(taught) if t and path[-len(t[wrappers:]) :] == t[wrappers:]),
            path if is_sorted else (),
        )
        for place, path in paths.items()
    }


def _told_apart(paths: dict[Place, Place]) -> dict[Place, Place]:
    """Give a name under several parents its whole path: `pear/healthy`, `plum/healthy`."""
    repeated = {name: above for name, above in _parents(paths.values()).items() if len(above) > 1}
    numbered = [name for p in paths.values() for name in p[1:] if NUMBERED_FOLDER.match(f"{name}/")]
    for above in repeated.values():
        if all(parent and re.search(r"\d", parent[-1]) for parent in above):
            numbered += [parent[-1] for parent in above]
    if numbered:
        raise HarpError(
            f"Numbered folders, such as {min(numbered)!r}, may be patients or batches, and not "
            "classes. Put the classes' folders outermost and name a patient's `patient12`, or list "
            "the images in a table with 'image', 'label' and 'patient'."
        )
    return {
        place: tuple("/".join(path[: at + 1]) if n in repeated else n for at, n in enumerate(path))
        for place, path in paths.items()
    }
