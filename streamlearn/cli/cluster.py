"""The options that spread a command over a Dask cluster."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from streamlearn.cluster.spread import Spread
from streamlearn.errors import UsageError

if TYPE_CHECKING:
    from streamlearn.cli.session import Session

_OPTIONS = {
    "cluster": (str, "ADDRESS", "Run on this Dask scheduler's workers, as in tcp://host:8786."),
    "workers": (int, "N", "Run on N local worker processes."),
    "shards": (int, "N", "Shards at a time.  [default: the workers' threads; at most 32 to train]"),
    "round_growth": (
        float,
        "X",
        "A round's rows over those learned before; more is faster and less accurate.",
    ),
}


def cluster_options(learns: bool = False) -> Callable[[click.Command], click.Command]:
    """Add the options to a command, which gets them as `spread`. Put it above `click.command`."""
    names = [name for name in _OPTIONS if learns or name != "round_growth"]

    def add(command: click.Command) -> click.Command:
        for name in names:
            kind, metavar, text = _OPTIONS[name]
            flag = "--" + name.replace("_", "-")
            option = click.Option([flag], type=kind, metavar=metavar, help=text)
            vars(option)["group"] = "Cluster"
            command.params.append(option)
        command.callback = functools.partial(_call_with_spread, command.callback, names)
        return command

    return add


def _call_with_spread(callback: Any, names: list[str], /, **values: Any) -> Any:
    given = {name: value for name in names if (value := values.pop(name)) is not None}
    for name in ("follow", "watch", "threads") if given else ():
        if values.get(name):
            raise UsageError(f"--{name} does not work on a cluster; leave it out")
    return callback(spread=Spread(**given) if given else None, **values)


def open_session(
    inputs: Sequence[str], follow: bool, quiet: bool, spread: Spread | None, saves: bool = False
) -> "Session":
    """`saves` says that the model is saved while it learns."""
    if spread is None:
        from streamlearn.cli.session import Session

        return Session(inputs, follow, quiet)
    from streamlearn.cli.cluster_session import ClusterSession

    return ClusterSession(inputs, quiet, spread, saves)
