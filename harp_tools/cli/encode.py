"""`harp encode`."""

from typing import Any

import click

from harp_tools.cli.common import (
    choice,
    device_option,
    precision_option,
    progress,
    scheduler_option,
)


@click.command()
@click.argument("data")
@click.option(
    "--encoder",
    default="dinov2",
    show_default=True,
    metavar="NAME",
    help="dinov2, siglip, clip, biomedclip, a Hugging Face name, a local folder, or timm:NAME.",
)
@click.option(
    "--layer", type=int, default=-1, metavar="N", help="The block, from 0. Default: the last."
)
@click.option(
    "--site",
    type=choice("norm", "block", "mlp", "embedding"),
    help="The block's output after the final norm, or as it is, or its MLP's activation; "
    "or a vision–language model's own image embedding. "
    "Default: embedding for the name siglip, mlp for BiomedCLIP, else norm.",
)
@click.option(
    "--pooling",
    type=choice("cls", "mean", "cls+mean"),
    help="The class token, the mean patch, or both. "
    "Default: mean at mlp or without a class token, else both.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    metavar="N",
    help="Default: 32 on a GPU, 2 for each thread on a CPU.",
)
@device_option
@precision_option
@scheduler_option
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
