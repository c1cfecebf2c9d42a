"""`harp prepare`."""

from typing import Any

import click

from harp_tools.cli import common
from harp_tools.cli.common import PATH, choice, progress


@click.command()
@click.argument("corpus", type=choice("mimic", "chexpert", "nih", "openi", "folder"))
@click.argument("source", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="DATA", help="Where rows.csv goes.")
@common.ontology_option
@click.option(
    "--views",
    type=choice("frontal", "lateral", "all"),
    help="Default: frontal, or all if the download names no views.",
)
@click.option(
    "--uncertain",
    type=choice("absent", "present", "drop"),
    default="absent",
    show_default=True,
    help="What an uncertain finding counts as; drop excludes its images.",
)
@click.option(
    "--unit",
    type=choice("study", "image"),
    help="What a row is. Default: a study; for nih and folder, an image.",
)
@click.option(
    "--split",
    type=choice("official", "random"),
    help="Default: official if there is one. Random is 70/10/20 by patient.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Draws the patients of a split.")
@click.option(
    "--concepts-from",
    type=choice("reports", "labels", "codes", "chexpert", "negbio"),
    help="mimic: reports (default), chexpert or negbio. openi: codes (default) or reports. "
    "folder: labels or reports.",
)
@click.option("--labels", type=PATH, metavar="FILE", help="A table of label, concept.")
@click.option("--images", type=PATH, metavar="DIR", help="The images, if not in SOURCE.")
@click.option("--reports", type=PATH, metavar="ZIP_OR_DIR", help="MIMIC-CXR's reports.")
@click.option("--table", type=PATH, metavar="FILE", help="A folder's table. Default: its one CSV.")
@common.matcher_option
@common.index_option
@click.option(
    "--restricted", is_flag=True, help="Mark the data, so that no page shows a picture or an id."
)
@common.overwrite_option
def prepare(**options: Any) -> None:
    """Check the download in SOURCE, and write DATA/rows.csv.

    A partial download will do. A `folder` holds a folder of images for each class, or a table.
    The table needs a column of file names, such as `image`.
    It may have id, patient, study, split, view, subgroups, and either concepts, 0/1 or
    yes/no columns, or the reports as text. The public corpora's names for these are known too,
    and an image may have a line for each box.
    """
    from harp_tools.ingest import corpora

    click.echo(corpora.prepare(progress=progress, **options))
    click.echo(options["out"] / "rows.csv")
