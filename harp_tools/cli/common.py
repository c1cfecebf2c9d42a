"""What the commands share."""

from collections.abc import Iterable
from pathlib import Path

import click

from harp_core import HarpError

Pairs = Iterable[tuple[str, object]]
PATH = click.Path(path_type=Path, readable=False)  # the readers give the better messages

preset_option = click.option(
    "--preset", default="open", metavar="NAME_OR_FILE", help="A preset, or a YAML file of settings."
)
pairs_option = click.option(
    "-p", "pairs", nargs=2, multiple=True, metavar="NAME VALUE", help="Set a parameter; repeatable."
)


def choice(*names: str) -> click.ParamType:
    return click.Choice(names, case_sensitive=False)


device_option = click.option(
    "--device", type=choice("auto", "cpu", "cuda"), default="auto", help="auto prefers a GPU."
)
precision_option = click.option(
    "--precision",
    type=choice("float32", "bfloat16"),
    help="Of the large products. Default: float32 on a CPU.",
)
overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Write to --out though it holds an input, an edited file, or other inputs' results.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on this Dask cluster: tcp://HOST:PORT."
)


def parameters(pairs: Pairs, **flags: object) -> dict[str, object]:
    """`-p` pairs together with the flags that are parameters too."""
    values: dict[str, object] = {}
    for name, value in [*pairs, *(pair for pair in flags.items() if pair[1] is not None)]:
        if str(values.setdefault(name, value)) != str(value):
            raise HarpError(f"{name} is given twice, as {values[name]} and {value}. Keep one.")
    return values


def progress(message: str) -> None:
    click.echo(message, err=True)
