"""`streamlearn replay`."""

import click

replay = click.Command("replay", hidden=True)
