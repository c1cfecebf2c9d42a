"""`harp reproduce`, and `harp gather` for several of its runs."""

from pathlib import Path
from typing import Any

import click

from harp_tools.cli import common
from harp_tools.cli.common import PATH, Pairs, parameters, progress


@click.command()
@click.argument("chapters", nargs=-1, metavar="[CHAPTER]...")
@common.preset_option
@common.pairs_option
@click.option("--out", type=PATH, default="_build", metavar="DIR", help="Where the book goes.")
@common.overwrite_option
@click.option("--update", is_flag=True, help="Also refresh the committed chapters.")
@click.option("--published", is_flag=True, help="Build the committed book, and run no chapter.")
@click.option("--jobs", type=int, metavar="N", help="Chapters to run at once.")
@common.device_option
@common.precision_option
@common.scheduler_option
def reproduce(pairs: Pairs, precision: str | None, **options: Any) -> None:
    """Run the chapters with papermill and build the book."""
    from harp_tools import book

    chosen = parameters(pairs, precision=precision)
    click.echo(index := book.reproduce(parameters=chosen, progress=progress, **options))
    for name in options["chapters"]:  # not to the standard output, which scripts take for the path
        if (table := index.parents[1] / "results" / name / "main.txt").exists():
            progress("\n" + table.read_text(encoding="utf-8"))


@click.command()
@click.argument("runs", nargs=-1, required=True, type=PATH, metavar="FOLDER_OR_MANIFEST...")
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The table, as CSV.")
@common.overwrite_option
def gather(runs: tuple[Path, ...], out: Path, overwrite: bool) -> None:
    """Join several runs' manifests, with a column for each parameter that differs."""
    from harp_tools.study.gathering import write_gathered

    write_gathered(runs, out, overwrite)
    click.echo(out)
