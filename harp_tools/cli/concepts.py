"""`harp concepts`."""

from typing import Any

import click

from harp_tools.cli import common
from harp_tools.cli.common import PATH, choice, progress


@click.command()
@click.argument("reports", type=PATH, metavar="REPORTS.csv")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="Gets id, concepts.")
@common.ontology_option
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
@common.matcher_option
@common.index_option
@common.overwrite_option
def concepts(**options: Any) -> None:
    """Find the concepts in a table of reports with the columns id and text."""
    from harp_tools.ingest.reports import extract_concepts

    extract_concepts(progress=progress, **options)
    click.echo(options["out"])
