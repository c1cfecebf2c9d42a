"""`harp concepts`."""

from typing import Any

import click

from harp_tools.cli.common import PATH, choice, progress

__all__: list[str] = []


@click.command()
@click.argument("reports", type=PATH, metavar="REPORTS.csv")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="Gets id, concepts.")
@click.option(
    "--ontology", default="chest", metavar="FILE", help="Default: the bundled chest ontology."
)
@click.option(
    "--uncertain",
    type=choice("absent", "present"),
    default="absent",
    show_default=True,
    help="How 'possible pneumonia' counts.",
)
@click.option(
    "--negation/--no-negation",
    default=True,
    help="Leave out what a report denies (the default), or count it.",
)
@click.option(
    "--matcher",
    type=choice("patterns", "quickumls"),
    default="patterns",
    show_default=True,
    help="The ontology's names and synonyms, or the QuickUMLS extra.",
)
@click.option("--index", type=PATH, metavar="DIR", help="The index that QuickUMLS reads.")
def concepts(**options: Any) -> None:
    """Find the concepts in a table of reports with the columns id and text."""
    from harp_tools.io.concepts import extract_concepts

    extract_concepts(progress=progress, **options)
    click.echo(options["out"])
