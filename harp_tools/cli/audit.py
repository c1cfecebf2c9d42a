"""`harp audit`."""

from typing import Any

import click

from harp_tools.cli.common import PATH, progress

__all__: list[str] = []


@click.command()
@click.argument("data")
@click.option("--dictionary", type=PATH, metavar="DIR", help="Ours, SAELens's or sparsify's.")
@click.option("--codes", type=PATH, metavar="FILE", help="Instead: a dense .npy or sparse .npz.")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Where index.html goes.")
@click.option(
    "--min-support",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    metavar="N",
    help="The fewest scored rows that a concept needs.",
)
@click.option("--split", metavar="NAME|all", help="The rows to score. Default: test, else all.")
@click.option("--by", metavar="COLUMN", help="Compare this column's groups at equal sizes.")
@click.option("--ontology", metavar="FILE", help="For neighbours. Default: chest, if it fits.")
@click.option("--probes/--no-probes", default=True, help="Fit probes (the default), or save time.")
@click.option("--unit-atoms", is_flag=True, help="Multiply activations by decoder norms.")
@click.option("--seed", type=int, default=0, metavar="N", help="For nulls and drawn splits.")
def audit(**options: Any) -> None:
    """Report how a dictionary, or its codes, holds the concepts of DATA."""
    from harp_tools.audit import audit_folder

    for warning in audit_folder(progress=progress, **options).warnings:
        progress(f"Note: {warning}")
    click.echo(options["out"] / "index.html")
