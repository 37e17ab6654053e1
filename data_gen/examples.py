"""The small files that the manual's examples read: python -m data_gen.examples FOLDER."""

import gzip
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from data_gen.log import FIRST_TIMESTAMP

DAYS, ROWS_A_DAY, NEW_ROWS, MESSAGES = 3, 4000, 10, 500
VALUES: dict[str, list[Any]] = {
    "site": ["news", "mail", "sport", "games", "shop", "video"],
    "ad": list(range(1, 9)),
    "user": [f"u{number}" for number in range(200)],
    "country": ["us", "de", "fr", "jp"],
    "device": ["phone", "tablet", "desktop"],
}
COMMON_WORDS = ["you", "the", "a", "now", "for", "call", "today", "your"]
WORDS = {
    "spam": [*COMMON_WORDS, "win", "free", "cash", "prize", "offer"],
    "ham": [*COMMON_WORDS, "lunch", "home", "meeting", "later", "thanks"],
}


def clicks(rng: np.random.Generator, rows: int) -> pa.Table:
    """The log-odds are an effect for each value, and one for each pair of a site and an ad."""
    codes = {name: rng.integers(len(values), size=rows) for name, values in VALUES.items()}
    log_odds = -1.5 + sum(rng.normal(0, 0.4, len(VALUES[name]))[codes[name]] for name in VALUES)
    pairs = rng.normal(0, 0.8, (len(VALUES["site"]), len(VALUES["ad"])))
    clicked = rng.logistic(size=rows) < log_odds + pairs[codes["site"], codes["ad"]]
    columns = {name: np.array(VALUES[name])[codes[name]] for name in VALUES}
    numbers = np.arange(rows)
    seconds = FIRST_TIMESTAMP + numbers * 86_400 // ROWS_A_DAY
    return pa.table({"click": clicked.astype(int), "id": numbers + 1, "ts": seconds, **columns})


def messages(rng: np.random.Generator) -> pa.Table:
    kinds = rng.choice(list(WORDS), MESSAGES).tolist()
    bodies = [" ".join(rng.choice(WORDS[kind], 6)) for kind in kinds]
    return pa.table({"kind": kinds, "body": bodies})


def delimited(table: pa.Table, delimiter: str = ",") -> bytes:
    rows = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style="none")
    csv.write_csv(table, rows, options)
    return f"{delimiter.join(table.column_names)}\n".encode() + rows.getvalue().to_pybytes()


def vw_text(table: pa.Table) -> bytes:
    def line(row: dict[str, Any]) -> str:
        return " |".join([str(2 * row["click"] - 1), *(f"{name} {row[name]}" for name in VALUES)])

    return "".join(f"{line(row)}\n" for row in table.to_pylist()).encode()


def write_examples(folder: Path) -> None:
    """The folder must be new, so that no file of the user's is replaced."""
    rng = np.random.default_rng(0)
    log = clicks(rng, DAYS * ROWS_A_DAY + NEW_ROWS)
    days = [log.slice(day * ROWS_A_DAY, ROWS_A_DAY) for day in range(DAYS)]
    new = log.slice(DAYS * ROWS_A_DAY).drop_columns("click")
    files = {
        "clicks.csv": delimited(days[0]),
        "more-clicks.csv": delimited(days[1]),
        "held-out.csv": delimited(days[2]),
        "new.csv": delimited(new),
        "clicks.tsv.gz": gzip.compress(delimited(days[0], "\t")),
        "new.tsv": delimited(new, "\t"),
        "train.vw": vw_text(days[0]),
        "test.vw": vw_text(days[2]),
        "messages.csv": delimited(messages(rng)),
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / "logs").mkdir()
    for number, day in enumerate(days, 1):
        parquet.write_table(day, folder / "logs" / f"day-{number}.parquet")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    """Write the files that the manual's examples read into a new FOLDER."""
    try:
        write_examples(folder)
    except FileExistsError as error:
        raise click.ClickException(f"{folder} exists already; name a new folder") from error
    except OSError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
