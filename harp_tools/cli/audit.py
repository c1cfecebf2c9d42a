"""`harp audit`, `compare` and `mosaics`."""

from functools import partial
from typing import Any

import click

from harp_core import HarpError
from harp_tools.cli.common import PATH, choice, device_option, overwrite_option, progress


def _once(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Refuse a repeated option. Click would keep its last value, and drop the others."""
    if len(values) > 1:
        raise HarpError(
            f"{option.opts[0]} is given {len(values)} times, but takes one value. "
            "Run the command once for each, or rank dictionaries with `harp compare`."
        )
    return values[0] if values else None


single = partial(click.option, multiple=True, callback=_once)


OPTIONS = (
    single("--out", type=PATH, required=True, metavar="DIR", help="Where index.html goes."),
    click.option(
        "--min-support", default=50, metavar="N", help="The fewest scored rows of a concept."
    ),
    single("--split", metavar="NAME|all", help="The rows to score. Default: held-out ones."),
    click.option(
        "--pool", type=choice("max", "mean"), default="max", help="Makes one code of tokens."
    ),
    single("--by", metavar="COLUMN", help="Compare this column's groups at equal sizes."),
    single("--ontology", metavar="FILE", help="For neighbours. Default: chest, if it fits."),
    click.option("--probes/--no-probes", default=True, help="Fit probes, or save time."),
    click.option("--unit-atoms", is_flag=True, help="Insist on unit-norm atoms: refuse --codes."),
    click.option("--allow-other-encoder", is_flag=True, help="Accept another encoder's features."),
    click.option("--seed", type=int, default=0, metavar="N", help="For nulls and drawn splits."),
    overwrite_option,
)


def shared_options(command: Any) -> Any:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("data")
@single(
    "--dictionary",
    type=PATH,
    metavar="DIR",
    help="Ours, SAELens's, sparsify's or dictionary_learning's.",
)
@single("--codes", type=PATH, metavar="FILE", help="Instead: a .npy, .npz or .safetensors.")
@single("--names", type=PATH, metavar="FILE", help="Phrases to name atoms by, one to a line.")
@shared_options
def audit(**options: Any) -> None:
    """Report how a dictionary, or its codes, holds the concepts of DATA."""
    from harp_tools.audit import audit_folder

    for warning in audit_folder(progress=progress, **options).warnings:
        progress(f"Note: {warning}")
    click.echo(options["out"] / "index.html")


@click.command()
@click.argument("data")
@click.option(
    "--dictionary", "dictionaries", multiple=True, metavar="[NAME=]DIR", help="Repeatable."
)
@click.option("--codes", multiple=True, metavar="[NAME=]FILE", help="Repeatable.")
@shared_options
def compare(**options: Any) -> None:
    """Score dictionaries and codes on the same rows of DATA.

    A name that is repeated means seeds of one method.
    """
    from harp_tools.audit import compare
    from harp_tools.audit.comparison.page import findings

    result = compare(progress=progress, **options)
    for line in (*findings(result), *(f"Note: {warning}" for warning in result.warnings)):
        progress(line)
    click.echo(options["out"] / "index.html")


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
    from harp_tools.audit import mosaics

    table = mosaics(progress=progress, **options)
    click.echo(table.to_string(index=False, float_format="%.3f"))
