"""`harp mosaics`."""

from typing import Any

import click

from harp_tools.cli.common import PATH, device_option, progress


@click.command()
@click.argument("folder", type=PATH)
@click.option("--encoder", default="dinov2", metavar="NAME", help="As for `harp encode`.")
@click.option("--per-class", default=25, metavar="N", help="Training pictures of each class.")
@click.option("--atoms", default=512, metavar="N", help="The dictionary's size.")
@click.option("--k", default=16, metavar="N", help="Atoms kept for each patch.")
@click.option("--epochs", default=30, metavar="N", help="Passes over the training tokens.")
@click.option("--seed", default=0, metavar="N", help="For the split, mosaics and weights.")
@device_option
def mosaics(**options: Any) -> None:
    """Test heat maps on FOLDER, which has a subfolder of pictures for each class.

    Prints how often the hottest patch of a class's atom lies in that class's quarter of a mosaic.
    """
    from harp_tools import audit

    table = audit.mosaics(progress=progress, **options)
    click.echo(table.to_string(index=False, float_format="%.3f"))
