"""A replay on a cluster: each task reads the whole log for some of the configurations."""

import contextlib
import dataclasses
import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence

from streamlearn.cluster.connection import Cluster, connect
from streamlearn.cluster.files import require_files
from streamlearn.cluster.spread import Spread
from streamlearn.cluster.tasks import Note, noting
from streamlearn.errors import UsageError
from streamlearn.readers.inputs import Input
from streamlearn.replaying.configurations import Configuration
from streamlearn.replaying.plan import Outcome, Plan, Runner
from streamlearn.replaying.running import default_memory, plan_passes, run_configurations
from streamlearn.replaying.source import Source

log = logging.getLogger("streamlearn")


def _deal(configurations: Sequence[Configuration], hands: int) -> list[list[int]]:
    """Groups of about one size. Configurations that can share a parse stand next to each other."""
    order = [index for members in plan_passes(configurations, 1 << 62) for index in members]
    hands = min(hands, len(order))
    return [order[k * len(order) // hands : (k + 1) * len(order) // hands] for k in range(hands)]


def _on_a_worker(configuration: Configuration) -> Configuration:
    path = configuration.predictions and os.path.abspath(configuration.predictions)
    settings = configuration.settings.updated({"threads": 1})
    return dataclasses.replace(configuration, settings=settings, predictions=path)


def _replay(
    inputs: list[Input], plan: Plan, neighbours: int, configurations: list[Configuration]
) -> tuple[list[Outcome], list[Note]]:
    """So many `neighbours` may run on this machine at once."""
    memory = plan.memory or default_memory() // neighbours
    screened = plan.screened and _on_a_worker(plan.screened)
    plan = dataclasses.replace(plan, memory=memory, screened=screened)
    with noting() as notes, contextlib.closing(Source(inputs)) as source:
        return run_configurations(configurations, source, plan), notes


def _require_shared_folder(cluster: Cluster, path: str) -> None:
    """Workers write the predictions, which must not end up on their own disks."""
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path), prefix=".") as mark:
        cluster.locate([Input(mark.name, mark.name, size=0)])


@contextlib.contextmanager
def cluster_runner(spread: Spread, inputs: list[Input]) -> Iterator[Runner]:
    require_files(inputs)
    with connect(spread, threading.Event()) as cluster:
        located = cluster.send(cluster.locate(inputs))

        def run(configurations: Sequence[Configuration], plan: Plan) -> list[Outcome]:
            if configurations[0].settings.cache:
                raise UsageError("--cache does not go with a cluster; leave one out")
            if configurations[0].predictions:
                _require_shared_folder(cluster, configurations[0].predictions)
            groups, outcomes = _deal(configurations, cluster.shards), dict[int, Outcome]()
            dealt = ([_on_a_worker(configurations[index]) for index in group] for group in groups)
            results = cluster.in_order(_replay, (located, plan, cluster.tasks_a_machine), dealt)
            for group, (found, notes) in zip(groups, results, strict=True):
                for note in notes:
                    log.log(*note)
                for index, outcome in zip(group, found, strict=True):
                    outcomes[index], outcome.configuration = outcome, configurations[index]
            return [outcomes[index] for index in range(len(configurations))]

        yield run
