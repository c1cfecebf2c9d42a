"""The rows of a comparison."""

from collections.abc import Iterable
from typing import Any

from harp_core import HarpError
from harp_core.methods import find
from harp_core.settings import EMBEDDING
from harp_tools.runs.lab import Arm
from harp_tools.runs.presets import PARAMETERS, converted

Arms = Arm | str | Iterable[Arm | str]
#: These choose the corpus, the embedding and the scores, which the arms of a study share.
OF_THE_STUDY = {"data", "external", "ontology", "retrieved", "null_draws", "min_support"}
OF_THE_STUDY |= {*EMBEDDING}


def arm(
    method: str, label: str = "", *, control: str = "", item: object = "", **changes: Any
) -> Arm:
    """A method, or one of its controls, with any `changes` to the preset or to its own numbers.

    `item` is its place in a sweep. The label and the item tell the arms of a table apart.
    """
    definition = find(method)
    if control and control not in definition.controls:
        known = ", ".join(definition.controls) or "none"
        raise HarpError(f"{method} has no control {control!r}. It has: {known}.")
    if shared := sorted(changes.keys() & OF_THE_STUDY):
        raise HarpError(
            f"{shared[0]} is the same for all arms. Give it to the Study, or a variant."
        )
    if taken := sorted(definition.parameters.keys() & {*PARAMETERS, "label", "control", "item"}):
        raise HarpError(f"{taken[0]} is a parameter. Give {method}'s number another name.")
    settings = {"method": method, **converted(changes, f" for {method}", definition.parameters)}
    label = label or (f"{definition.label}, {control} targets" if control else definition.label)
    return Arm(label, settings, control, str(item))


def as_arms(arms: Arms) -> list[Arm]:
    """A method's name stands for its arm."""
    given = [arms] if isinstance(arms, Arm | str) else arms
    return [one if isinstance(one, Arm) else arm(one) for one in given]
