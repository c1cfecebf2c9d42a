"""`harp export`."""

from pathlib import Path

import click

from harp_tools.cli.common import PATH, choice, overwrite_option


@click.command()
@click.argument("dictionary", type=PATH)
@click.option("--to", type=choice("sparsify"), required=True, help="The library that will load it.")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="A new or empty folder.")
@overwrite_option
def export(dictionary: Path, to: str, out: Path, overwrite: bool) -> None:
    """Write the folder DICTIONARY for another library. SAELens loads ours as it is."""
    from harp_tools.io.checkpoints import export_sparsify, load_dictionary, trained_on

    model, kind = load_dictionary(dictionary), trained_on(dictionary)
    export_sparsify(model, out, trained_on=kind, overwrite=overwrite, reads=[dictionary])
    click.echo(out)
