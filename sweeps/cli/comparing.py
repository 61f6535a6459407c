"""The commands that set recipes and sweeps side by side."""

import typer

app = typer.Typer()
