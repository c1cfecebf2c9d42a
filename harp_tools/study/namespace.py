"""The parameters among a notebook's variables, and the command that gives them again."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from IPython import get_ipython

from harp_core import HarpError
from harp_core.methods import Definition
from harp_tools.io.files import bundled
from harp_tools.runs.lab import Arm
from harp_tools.runs.presets import PARAMETERS, Preset, changes, convert, resolve

#: What every chapter takes.
SHARED = ("preset", "overwrite", *PARAMETERS)


def given_parameters(namespace: Mapping[str, Any]) -> dict[str, object]:
    """The preset's values that papermill or the reader set, misspelt names included."""
    if "study" in namespace:  # the cell is being rerun, after others made variables of their own
        return {name: namespace[name] for name in SHARED if namespace.get(name) is not None}
    hidden = {*getattr(get_ipython(), "user_ns_hidden", {}), *namespace.get("__annotations__", ())}
    hidden -= set(SHARED)
    ours = [vars(module) for name, module in list(sys.modules.items()) if name.startswith("harp_")]
    return {
        name: value
        for name, value in namespace.items()
        if not (name.startswith("_") or name in hidden or value is None)
        and not (callable(value) or isinstance(value, ModuleType | Definition | Arm))
        and not any(module.get(name) is value for module in ours)  # an imported constant
    }


def own_parameters(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The names that a notebook declares with a type and that no preset has, in that type."""
    declared = namespace.get("__annotations__", {})
    return {
        name: convert(
            name, namespace[name], eval(kind, dict(namespace)) if type(kind) is str else kind
        )
        for name, kind in declared.items()
        if name in namespace
        and name not in SHARED
        and not name.startswith("_")
        and isinstance(namespace[name], str | float | int | list | tuple | dict | Path | None)
    }


def resolved(preset: str, given: Mapping[str, object]) -> Preset:
    try:
        return resolve(preset, given)
    except HarpError as error:
        if given.keys() <= set(PARAMETERS):
            raise
        raise HarpError(f"{error} A chapter's own needs a type, as in `levels: int = 4`.") from None


def changed(preset: Preset) -> dict[str, object]:
    """Where a preset departs from the defaults, and all of its method's own numbers."""
    found = changes(preset, Preset())
    if preset.min_support != Preset.min_support:  # also where the data chose it
        found["min_support"] = preset.min_support
    return found | preset.own


def without_place(value: Any) -> Any:
    """A parameter's value for a page. Of an absolute path, that is only the last name."""
    if isinstance(value, tuple | list):
        return [without_place(part) for part in value]
    if isinstance(value, str | Path) and Path(value).is_absolute():
        return Path(value).name
    return value


def spelt(value: Any) -> str:
    """A parameter's value as it is typed after `-p`, with no absolute path."""
    if isinstance(value, tuple | list):
        return ",".join(map(spelt, value))
    return str(without_place(value)).removesuffix(".0" if isinstance(value, float) else "")


def command(chapter: str, preset: str, parameters: Mapping[str, object], *, long: bool) -> str:
    """The `harp reproduce` line that runs a chapter with these parameters, if there is one."""
    if not bundled("notebooks", f"{chapter}.py").is_file():
        return ""
    words = ["harp", "reproduce", chapter]
    if preset != "open":
        words += ["--preset", without_place(preset)]
    for name, value in parameters.items():
        if value is not None:
            words += ["-p", name, spelt(value)]
    return shlex.join([*words, "-p", "long", "True"] if long else words)
