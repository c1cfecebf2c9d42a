"""`harp train`."""

from pathlib import Path
from typing import Any

import click

from harp_core.settings import METHODS
from harp_tools.cli.common import (
    PATH,
    Pairs,
    choice,
    device_option,
    overwrite_option,
    pairs_option,
    parameters,
    precision_option,
    preset_option,
    progress,
)


@click.command()
@click.argument("data")
@click.option("--method", required=True, type=choice(*METHODS))
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The dictionary's folder.")
@click.option("--ontology", metavar="FILE", help="Default: the bundled chest ontology.")
@click.option("--seed", type=int, metavar="N", help="Default: 0.")
@overwrite_option
@preset_option
@pairs_option
@device_option
@precision_option
def train(
    data: str,
    method: str,
    out: Path,
    preset: str,
    pairs: Pairs,
    device: str,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Train one dictionary on DATA's train rows. Run it again to resume.

    DATA is a folder, or the name of a bundled set.
    """
    from harp_tools.train import train_dictionary

    chosen = parameters(pairs, **flags)
    train_dictionary(
        data,
        method,
        out,
        preset=preset,
        parameters=chosen,
        device=device,
        overwrite=overwrite,
        progress=progress,
    )
    click.echo(out)
