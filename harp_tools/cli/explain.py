"""`harp explain`."""

from pathlib import Path
from typing import Any

import click

from harp_core import HarpError
from harp_tools.cli.common import PATH, choice, device_option, overwrite_option, progress

#: A saved model has these already.
FITTING = ("hierarchy", "solver", "beam_width", "sparsity", "positive", "whiten", "seed")


@click.command()
@click.argument("inputs", metavar="DATA_OR_IMAGES...", nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Where the results go.")
@click.option("--model", type=PATH, metavar="DIR", help="Use this model, and fit none.")
@click.option(
    "--hierarchy",
    metavar="FILE",
    help="A CSV with child, parent, or with a column for each rank. Default: DATA's hierarchy.csv.",
)
@click.option("--whiten/--no-whiten", default=True, help="Even out the spread within classes.")
@click.option(
    "--risk", type=float, metavar="R", help="Cut the paths, so that at most R hold a wrong node."
)
@click.option(
    "--split", type=choice("train", "val", "test", "all"), help="Rows to explain. Default: test."
)
@click.option("--solver", type=choice("omp", "beam", "exact"), default="exact")
@click.option("--beam-width", type=int, default=16, metavar="B")
@click.option("--sparsity", type=int, metavar="N", help="The most atoms. Default: the depth.")
@click.option(
    "--positive/--least-residual", default=True, help="Which steps the exact solver counts."
)
@click.option("--seed", type=int, default=0, metavar="N", help="Draws splits and folds.")
@click.option("--encoder", metavar="NAME_OR_DIR", help="Where the model's encoder is, if it moved.")
@device_option
@overwrite_option
def explain(inputs: tuple[str, ...], model: Path | None, **options: Any) -> None:
    """Explain rows or images as paths of concepts.

    Without --model, fit one on DATA's train rows, save it, and explain the test rows. With it,
    explain another DATA folder, or image files and folders of them.
    """
    from harp_tools import explain
    from harp_tools.io.data import is_data

    out, source = options["out"], click.get_current_context().get_parameter_source
    if model is None:
        if len(inputs) > 1 or options.pop("encoder") or Path(inputs[0]).is_file():
            raise HarpError(
                "Image files and --encoder need --model DIR. Fit one first, as by "
                "`harp explain imagenette-siglip --out DIR`."
            )
        explain.explain(inputs[0], progress=progress, **options)
    else:
        if given := [n for n in FITTING if source(n) == click.core.ParameterSource.COMMANDLINE]:
            name = given[0].replace("_", "-")
            raise HarpError(f"--{name} is for fitting, and the model has its own. Leave it out.")
        options = {name: value for name, value in options.items() if name not in FITTING}
        table = explain.explain_with(model, inputs, progress=progress, **options)
        if not is_data(inputs[0]):
            click.echo("\n".join(map(_line, table.itertuples())))
            return click.echo(out / "index.html")
    return click.echo(out / "paths.csv")


def _line(row: Any) -> str:
    steps = zip(row.names.split("|"), row.probabilities.split("|"), strict=False)
    path = " > ".join(f"{name} ({float(chance):.2f})" for name, chance in steps if chance)
    if row.far:
        return f"{row.id}: {path or 'no concept'}  [far from all the training classes]"
    return f"{row.id}: {path or 'not sure of any concept'}"
