"""The command line: python -m data_gen."""

from typing import Any

import click

from data_gen import FORMATS, Log, write

FILE = click.Path(dir_okay=False, writable=True)


@click.command(context_settings={"show_default": True})
@click.option("--rows", type=click.IntRange(1), required=True, help="Rows to write.")
@click.option("--format", type=click.Choice(list(FORMATS)), required=True)
@click.option("-o", "--output", type=FILE, help="Default stdout. A .gz name compresses.")
@click.option("--truth", type=FILE, help="Write each row's true click probability here.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the rows and the model.")
@click.option("--click-rate", default=0.25, help="The expected share of rows that are clicks.")
@click.option("--pairs", default=0, help="Plant this many pair effects and name them on stderr.")
@click.option(
    "--rank", default=0, help="Give the pair effects this rank, and half of the variance."
)
@click.option("--drift", default=0.0, help="Complete changes of the true model in a million rows.")
@click.option("--timestamps", is_flag=True, help="Add a column of Unix seconds.")
@click.option("--urls", is_flag=True, help="Add a column of long URL-like values.")
def main(rows: int, format: str, output: str | None, truth: str | None, **settings: Any) -> None:
    """Write a seeded Criteo-shaped click log whose true probabilities are known."""
    try:
        log = Log(**settings)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    for pair in log.planted_pairs:
        click.echo(f"planted pair {':'.join(pair)}", err=True)
    try:
        write(log, rows, format, output, truth)
    except BrokenPipeError:
        raise  # click ends quietly when the reader has had enough
    except OSError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
