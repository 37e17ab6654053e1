"""Dask loads this in each worker of a local cluster."""

import signal


def dask_setup(worker: object) -> None:
    """A terminal signals the whole process group, but workers must stay to hand the model back."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
