"""`streamlearn merge`."""

import click

merge = click.Command("merge", hidden=True)
