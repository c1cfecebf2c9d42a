"""The `harp` command: argument parsing and progress. Commands import their work lazily."""

import sys

import click

from harp_core import HarpError, __version__
from harp_tools.cli import audit, explain, ingest, reproduce, train

__all__ = ["main"]

COMMANDS = [reproduce.reproduce, reproduce.gather, train.train, audit.audit, audit.compare]
COMMANDS += [audit.mosaics, train.export, explain.explain]
COMMANDS += [ingest.ontology, ingest.prepare, ingest.concepts, ingest.encode]


@click.group(commands=COMMANDS, context_settings={"show_default": True})
@click.version_option(__version__, prog_name="harp-core")
def harp() -> None:
    """Sparse dictionaries, Poincaré alignment and hierarchical pursuit, with their book."""


def main() -> None:
    """Run the command, and show a `HarpError` as one line."""
    try:
        harp(prog_name="harp")
    except HarpError as error:
        sys.exit(f"harp: {error}")
