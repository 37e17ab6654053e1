"""`streamlearn inspect`."""

import json
from typing import Any

import click

from streamlearn.cli import options
from streamlearn.errors import listing, printable


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return listing(
            ":".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in value
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


@click.command(short_help="Show a model's settings and table use.")
@click.argument("model_path", metavar="MODEL")
@options.json_option
def inspect(model_path: str, as_json: bool) -> None:
    """Show a model's settings, its fields, and how much of its table is in use."""
    from streamlearn.storage import model_file

    model, _ = model_file.load(model_path)
    used, nonzero = model.table_use()
    facts = {
        "rows_learned": model.rows_learned,
        "label": model.layout.label,
        "fields": sorted(model.space.ranges),
        "dimension": model.space.dimension,
        "slots_in_use": used,
        "nonzero_weights": nonzero,
        "table_load": round(used / max(model.space.dimension, 1), 6),
        "table_bytes": model.slots.nbytes,
    }
    settings = model_file.stored_settings(model.settings) | {"label": model.layout.label}
    settings |= model.optimizer._asdict()
    if as_json:
        click.echo(json.dumps({**facts, "settings": settings}))
        return
    for name, value in (facts | settings).items():
        if value not in (None, (), []):
            click.echo(f"{name.replace('_', ' '):<20}{_shown(value)}")
