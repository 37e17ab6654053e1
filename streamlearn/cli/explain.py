"""`streamlearn explain`."""

import json
import math
from collections.abc import Callable, Sequence
from json.encoder import encode_basestring_ascii
from typing import TYPE_CHECKING, Any

import click

from streamlearn.cli import options
from streamlearn.errors import printable
from streamlearn.settings import INPUT, RUN

if TYPE_CHECKING:
    from streamlearn.rows import Batch

_LONGEST_NAME = 300


def _filled(template: str, firsts: Sequence[Any], seconds: Sequence[Any]) -> str:
    """The template once for each pair, in one call, since a row has dozens."""
    both: list[Any] = [None] * (2 * len(firsts))
    both[::2], both[1::2] = firsts, seconds
    return template * len(firsts) % tuple(both)


def _as_text(
    place: str, tag: str, prediction: float, score: float, names: list[str], parts: list[float]
) -> str:
    title = f"{place} ({printable(tag)})" if tag else place
    if math.isnan(score):
        return f"{title}: a bad row\n\n"
    if not "".join(names).isprintable() or max(map(len, names)) > _LONGEST_NAME:
        names = [printable(name, _LONGEST_NAME) for name in names]
    lines = _filled("%+12.6f  %s\n", parts, names)
    return f"{title}: prediction {prediction:.6g}, score {score:.6f}\n{lines}\n"


def _as_json(
    place: str, tag: str, prediction: float, score: float, names: list[str], parts: list[float]
) -> str:
    record: dict[str, Any] = {"row": place, "tag": tag or None, "prediction": None, "score": None}
    named = ""
    if not math.isnan(score):
        record |= {"prediction": prediction, "score": score}
        quoted = list(map(encode_basestring_ascii, names))
        named = _filled(', {"name": %s, "contribution": %r}', quoted, parts).removeprefix(", ")
    return f'{json.dumps(record)[:-1]}, "contributions": [{named}]}}\n'


@options.setting_options(INPUT, RUN)
@click.command(cls=options.GroupedCommand, short_help="Split each score into named contributions.")
@options.inputs_argument
@options.model_option
@click.option(
    "--top",
    type=click.IntRange(0),
    metavar="N",
    help="Name only a row's N largest, and sum the rest.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a row.")
@options.quiet_option
def explain(
    inputs: tuple[str, ...],
    model_path: str,
    top: int | None,
    as_json: bool,
    quiet: bool,
    **settings: Any,
) -> int:
    """List each row's features with what they add to its score, the largest first.

    Under logistic loss the score is the log-odds. INPUT is a file, glob or folder; none or - is
    stdin.
    """
    import numpy as np

    from streamlearn.cli.session import Session
    from streamlearn.explaining.contributions import explain_batch
    from streamlearn.readers.schema import Purpose
    from streamlearn.running.run import schema_for
    from streamlearn.running.scan import Scan
    from streamlearn.storage import model_file

    session = Session(inputs, follow=False, quiet=quiet)
    session.check_outputs({"stdout": "-"}, model_path)
    model, _ = model_file.load(model_path)
    model.reconfigure({"block_size": 1 << 18, **options.given_settings(settings)})
    schema, show = schema_for(model, Purpose.PREDICT), _as_json if as_json else _as_text
    schema.keeps_text = True

    def prepare(batch: "Batch") -> Callable[[int], None]:
        rows = [
            row for part in explain_batch(model, batch, schema.scratch) for row in part.tables(top)
        ]
        predictions = model.predictions(np.array([score for score, _, _ in rows])).tolist()

        def shown(r: int) -> str:
            tag = batch.tags.text(r).strip().decode(errors="backslashreplace") if batch.tags else ""
            return show(batch.origin.locate(r), tag, predictions[r], *rows[r])

        return lambda end: out.write(memoryview("".join(map(shown, range(end))).encode()))

    session.attach(Scan(schema, prepare))
    out = session.stdout()
    return session.read(session.pieces())
