"""`harp reproduce` and `harp train`."""

from pathlib import Path
from typing import Any

import click

from harp_core.settings import METHODS
from harp_tools.cli.common import (
    PATH,
    Pairs,
    choice,
    device_option,
    pairs_option,
    parameters,
    preset_option,
    progress,
    scheduler_option,
)

__all__: list[str] = []


@click.command()
@click.argument("chapters", nargs=-1, metavar="[CHAPTER]...")
@preset_option
@pairs_option
@click.option("--out", type=PATH, default="_build", metavar="DIR", help="Default: _build.")
@click.option("--update", is_flag=True, help="Also refresh the committed chapters.")
@click.option("--jobs", type=int, metavar="N", help="Chapters to run at once.")
@device_option
@scheduler_option
def reproduce(pairs: Pairs, **options: Any) -> None:
    """Run the chapters with papermill and build the book."""
    from harp_tools.study import book

    click.echo(book.reproduce(parameters=parameters(pairs), progress=progress, **options))


@click.command()
@click.argument("data")
@click.option("--method", required=True, type=choice(*METHODS))
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The dictionary's folder.")
@click.option("--ontology", metavar="FILE", help="Default: the bundled chest ontology.")
@click.option("--seed", type=int, metavar="N", help="Default: 0.")
@preset_option
@pairs_option
@device_option
def train(
    data: str, method: str, out: Path, preset: str, pairs: Pairs, device: str, **flags: Any
) -> None:
    """Train one dictionary on DATA's train rows. Run it again to resume.

    DATA is a folder, or the name of a bundled set.
    """
    from harp_tools.study.train import train_dictionary

    chosen = parameters(pairs, **flags)
    train_dictionary(
        data, method, out, preset=preset, parameters=chosen, device=device, progress=progress
    )
    click.echo(out)
