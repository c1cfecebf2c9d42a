"""From downloads to a DATA folder: `harp ontology`, `prepare`, `concepts` and `encode`."""

from functools import partial
from typing import Any

import click

from harp_tools.cli import common
from harp_tools.cli.common import PATH, choice, progress

ontology_option = click.option("--ontology", default="chest", metavar="FILE|chest")
matcher_option = click.option(
    "--matcher",
    type=choice("patterns", "quickumls"),
    default="patterns",
    help="What finds concepts in reports: the ontology's names and synonyms, or QuickUMLS.",
)
index_option = click.option("--index", type=PATH, metavar="DIR", help="The index for QuickUMLS.")


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    return " ".join(given).replace(",", " ").split() or None


names_option = partial(click.option, multiple=True, callback=_names)


@click.command()
@click.argument("source")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="A .obo, or a .csv of edges.")
@click.option(
    "--support", metavar="DATA", help="Keep DATA's frequent training concepts and their parents."
)
@click.option(
    "--min-support", type=int, metavar="N", help="Training rows that a concept needs. Default: 50."
)
@names_option(
    "--sources", metavar="SAB,...", help="UMLS vocabularies, or all. Default: SNOMEDCT_US,MSH,FMA."
)
@names_option(
    "--semantic-types",
    metavar="TUI,...",
    help="UMLS types such as T047, or all. Default: findings, diseases, anatomy and devices.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Splits rows that have no split.")
@common.overwrite_option
def ontology(**options: Any) -> None:
    """Clean, convert or prune SOURCE: a UMLS folder, an OBO file or a table of edges."""
    from harp_tools.ingest.ontology import build_ontology

    for line in build_ontology(progress=progress, **options).report:
        progress(line)
    click.echo(options["out"])


@click.command()
@click.argument("corpus", type=choice("mimic", "chexpert", "nih", "openi", "folder"))
@click.argument("source", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="DATA", help="Where rows.csv goes.")
@ontology_option
@click.option(
    "--views",
    type=choice("frontal", "lateral", "all"),
    help="Default: frontal, or all if the download names no views.",
)
@click.option(
    "--uncertain",
    type=choice("absent", "present", "drop"),
    default="absent",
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
@matcher_option
@index_option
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


@click.command()
@click.argument("reports", type=PATH, metavar="REPORTS.csv")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="Gets id, concepts.")
@ontology_option
@click.option(
    "--uncertain",
    type=choice("absent", "present"),
    default="absent",
    help="How 'possible pneumonia' counts.",
)
@click.option("--negation/--no-negation", default=True, help="Leave out what a report denies.")
@matcher_option
@index_option
@common.overwrite_option
def concepts(**options: Any) -> None:
    """Find the concepts in a table of reports with the columns id and text."""
    from harp_tools.ingest.reports import extract_concepts

    extract_concepts(progress=progress, **options)
    click.echo(options["out"])


@click.command()
@click.argument("data")
@click.option(
    "--encoder",
    default="dinov2",
    metavar="NAME",
    help="dinov2, siglip, clip, biomedclip, a Hugging Face name, a local folder, or timm:NAME.",
)
@click.option("--layer", default=-1, metavar="N", help="The block, from 0; -1 is the last.")
@click.option(
    "--site",
    type=choice("norm", "block", "mlp", "embedding"),
    help="The block's output after the final norm, or as it is, or its MLP's activation; "
    "or a vision–language model's own image embedding. "
    "Default: embedding for the name siglip, mlp for BiomedCLIP, else norm.",
)
@click.option(
    "--pooling",
    type=choice("cls", "mean", "cls+mean", "none"),
    help="The class token, the mean patch, or both; none keeps every patch token, which is large. "
    "Default: mean at mlp or without a class token, else both.",
)
@click.option(
    "--batch-size", type=int, metavar="N", help="Default: 32 on a GPU, 2 for each thread on a CPU."
)
@common.device_option
@common.precision_option
@common.scheduler_option
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace features, or an interrupted run, that had other rows or settings.",
)
def encode(**options: Any) -> None:
    """Write features.npy for the images in DATA's rows.csv.

    After an interruption, the same command goes on where it stopped.
    """
    from harp_tools.ingest.encode import encode

    click.echo(encode(progress=progress, **options).path)
