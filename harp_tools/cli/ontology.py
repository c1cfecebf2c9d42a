"""`harp ontology`."""

from typing import Any

import click

from harp_tools.cli.common import PATH, overwrite_option, progress


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    return " ".join(given).replace(",", " ").split() or None


@click.command()
@click.argument("source")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="A .obo, or a .csv of edges.")
@click.option(
    "--support", metavar="DATA", help="Keep DATA's frequent training concepts and their parents."
)
@click.option(
    "--min-support", type=int, metavar="N", help="Training rows that a concept needs. Default: 50."
)
@click.option(
    "--sources",
    multiple=True,
    callback=_names,
    metavar="SAB,...",
    help="UMLS vocabularies, or all. Default: SNOMEDCT_US,MSH,FMA.",
)
@click.option(
    "--semantic-types",
    multiple=True,
    callback=_names,
    metavar="TUI,...",
    help="UMLS types such as T047, or all. Default: findings, diseases, anatomy and devices.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Splits rows that have no split.")
@overwrite_option
def ontology(**options: Any) -> None:
    """Clean, convert or prune SOURCE: a UMLS folder, an OBO file or a table of edges."""
    from harp_tools.ingest.ontology import build_ontology

    for line in build_ontology(progress=progress, **options).report:
        progress(line)
    click.echo(options["out"])
