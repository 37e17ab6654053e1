"""A stand-in for Dask that runs each task at once, so that rounds are tested without a cluster."""

import contextlib
from unittest import mock

from streamlearn.cluster import runs
from streamlearn.cluster.spread import Spread
from streamlearn.readers.schema import Purpose
from streamlearn.running.run import schema_for


class Inline:
    def __init__(self, shards, workers):
        self.shards, self.workers = shards, workers

    def locate(self, inputs):
        return inputs

    def send(self, value):
        return value

    def map(self, function, *columns):
        return list(map(function, *columns))

    def gather(self, results, grace=0):
        return results

    def in_order(self, function, common, items):
        return (function(*common, item) for item in items)


@contextlib.contextmanager
def inline(workers=2):
    def connect(spread, stop):
        return contextlib.nullcontext(Inline(spread.shards or workers, workers))

    with mock.patch.object(runs, "connect", connect):
        yield


def learn(learner, data, shards, workers=2, growth=None):
    """Returns the run."""
    model = learner._model
    run = runs.ClusterRun(
        model, schema_for(model, Purpose.TRAIN), Spread("inline", None, shards, growth)
    )
    with inline(workers):
        run.read_data(data)
    run.check_outcome()
    return run
