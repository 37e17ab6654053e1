"""`streamlearn vw`."""

import click

vw = click.Command("vw", hidden=True)
