"""`harp train`, and `harp export` for what it trained."""

from pathlib import Path
from typing import Any

import click

from harp_core.settings import METHODS
from harp_tools.cli import common
from harp_tools.cli.common import PATH, Pairs, choice, parameters, progress


@click.command()
@click.argument("data")
@click.option("--method", required=True, type=choice(*METHODS))
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The dictionary's folder.")
@click.option("--ontology", metavar="FILE", help="Default: one that suits DATA.")
@click.option("--seed", type=int, metavar="N", help="Default: 0.")
@common.overwrite_option
@common.preset_option
@common.pairs_option
@common.device_option
@common.precision_option
def train(
    pairs: Pairs, ontology: str | None, seed: int | None, precision: str | None, **options: Any
) -> None:
    """Train one dictionary on DATA's train rows. Run it again to resume.

    DATA is a folder, or the name of a bundled set.
    """
    from harp_tools.train import train_dictionary

    chosen = parameters(pairs, ontology=ontology, seed=seed, precision=precision)
    train_dictionary(parameters=chosen, progress=progress, **options)
    click.echo(options["out"])


@click.command()
@click.argument("dictionary", type=PATH)
@click.option("--to", type=choice("sparsify"), required=True, help="The library that will load it.")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="A new or empty folder.")
@common.overwrite_option
def export(dictionary: Path, to: str, out: Path, overwrite: bool) -> None:
    """Write the folder DICTIONARY for another library. SAELens loads ours as it is."""
    from harp_tools.io.checkpoints import export_sparsify, load_dictionary, trained_on

    model, kind = load_dictionary(dictionary), trained_on(dictionary)
    export_sparsify(model, out, trained_on=kind, overwrite=overwrite, reads=[dictionary])
    click.echo(out)
