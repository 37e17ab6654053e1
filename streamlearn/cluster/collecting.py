"""The client's part in every run: adding up the reports of shards, in the order of the input."""

import logging
import re
from typing import Any, cast

import numpy as np

from streamlearn.cluster import tasks
from streamlearn.cluster.shards import Shard
from streamlearn.cluster.tasks import Report
from streamlearn.readers.inputs import Input
from streamlearn.running.outputs import PredictionFile, RejectFile
from streamlearn.running.scan import Pass

log = logging.getLogger("streamlearn")

_BAD_ROWS_SHOWN = 10


def output_kind(sink: object) -> str:
    if isinstance(sink, PredictionFile):
        return tasks.LINES
    return tasks.REJECTS if isinstance(sink, RejectFile) else tasks.PREDICTIONS


class Collector:
    def __init__(self, run: Pass, inputs: list[Input]) -> None:
        self._run, self._inputs = run, inputs
        self._said: set[str] = set()
        self._bad_rows_shown = run.bad_rows.total

    def _lines_before(self, shard: Shard) -> int:
        return self._run.position.line - 1 if shard.start.offset else 0

    def _renumbered(self, message: str, shard: Shard) -> str:
        """A shard that starts within a text has counted its lines from 1."""
        name, lines = re.escape(self._inputs[shard.start.input].name), self._lines_before(shard)
        place = rf"^((?:skipped )?{name}, line )(\d+)"
        return re.sub(place, lambda found: f"{found[1]}{int(found[2]) + lines}", message)

    def _say(self, level: int, message: str) -> None:
        """Every shard of a file has the same to say of its header."""
        if message.startswith("skipped "):
            self._bad_rows_shown += 1
            if self._bad_rows_shown <= _BAD_ROWS_SHOWN:
                log.log(level, message)
        elif message not in self._said:
            self._said.add(message)
            log.log(level, message)

    def _write(self, report: Report) -> None:
        for sink in self._run.sinks:
            data = report.outputs[output_kind(sink)]
            if isinstance(sink, PredictionFile | RejectFile):
                sink.write(memoryview(data))
            else:
                sink(cast(Any, None), np.frombuffer(data))  # the batches stay on the workers

    def _meet_fields(self, report: Report) -> None:
        schema, (columns, namespaces) = self._run.schema, report.fields
        if schema.layout.label is None:
            schema.layout.label = report.layout.label
            schema.layout.label_guessed = report.layout.label_guessed
        for name in columns:
            schema.columns.number(name)
        for name in namespaces:
            schema.namespaces.number(name)

    def add(self, report: Report) -> None:
        run, shard = self._run, report.shard
        for level, message in report.notes:
            self._say(level, self._renumbered(message, shard))
        self._write(report)
        run.tally.merge(report.counts)
        run.bad_rows.merge(report.counts)
        if report.failure:
            kind, message = report.failure
            raise kind(self._renumbered(message, shard))
        self._meet_fields(report)
        is_same_input = shard.start.input == shard.end.input
        run.position = shard.end._replace(
            line=report.line + self._lines_before(shard) * is_same_input
        )
        if isinstance(run.schema.settings.max_bad, int):  # no one shard need have reached it
            run.bad_rows.check_whole()
