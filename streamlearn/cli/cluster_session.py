"""A session whose rows are read on a cluster."""

import logging
import textwrap
from collections.abc import Sequence

import click

from streamlearn.cli.session import Session
from streamlearn.cluster.runs import ClusterRun
from streamlearn.cluster.spread import Spread
from streamlearn.learning.model import Model
from streamlearn.readers.schema import Purpose
from streamlearn.running.run import Run, schema_for

log = logging.getLogger("streamlearn")


class ClusterSession(Session):
    def __init__(self, sources: Sequence[str], quiet: bool, spread: Spread, saves: bool) -> None:
        super().__init__(sources, False, quiet)
        self._spread, self._saves = spread, saves

    def start(self, model: Model, purpose: Purpose) -> Run:
        run = ClusterRun(model, schema_for(model, purpose), self._spread)
        run.keeps_up = self._saves
        return self.attach(run)

    def report(self, run: Run, as_json: bool) -> None:
        super().report(run, as_json)
        if not (isinstance(run, ClusterRun) and run.rounds):
            return
        meaning = (
            f"Rounds: {len(run.rounds):,}; shards a round: up to {max(run.rounds):,}. The metrics "
            "are progressive within a shard: each row was predicted after all earlier rounds and "
            "its own shard's earlier rows, but without the other shards of its round."
        )
        if as_json or any(file.name == "stdout" for file in self.outputs.values()):
            log.info(meaning)
        else:
            click.echo(f"\n{textwrap.fill(meaning, 80)}")
