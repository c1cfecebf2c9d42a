"""`harp explain`."""

from typing import Any

import click

from harp_tools.cli.common import PATH, choice, device_option, progress

__all__: list[str] = []


@click.command()
@click.argument("data")
@click.option(
    "--hierarchy", metavar="FILE", help="A CSV with child, parent. Default: DATA's hierarchy.csv."
)
@click.option(
    "--solver",
    type=choice("omp", "beam", "exact"),
    default="exact",
    show_default=True,
)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Where paths.csv goes.")
@click.option("--beam-width", type=int, default=16, show_default=True, metavar="B")
@click.option("--sparsity", type=int, metavar="N", help="The most atoms. Default: the depth.")
@click.option(
    "--positive/--least-residual",
    default=True,
    help="What the exact solver counts: positive steps (the default), or all.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Splits rows that have no split.")
@device_option
def explain(**options: Any) -> None:
    """Explain each test row of DATA as a path of concepts."""
    from harp_tools import explain

    explain.explain(progress=progress, **options)
    click.echo(options["out"] / "paths.csv")
