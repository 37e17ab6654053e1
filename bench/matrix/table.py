"""Timing a feature's entries, and holding them against its target."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from bench.matrix.entries import SMALL, Entry, Files, Timing
from bench.matrix.features import Feature
from bench.process import run_python

INTERFACES = ("command", "pipe", "library")
BULK, FULL = 10**6, 10**7
HEADING = (
    f"{'feature':<16}{'rows':>11}{'command':>9}{'pipe':>9}{'library':>9}{'MB':>6}  "
    f"{'fastest peer':<29}{'speed-ups':<20}target"
)
LEGEND = """Seconds. The command and the pipe are whole processes, and are held against a peer's
whole process (its first time); the library is held against its work alone, without start-up (its
second). ~ marks a time that is scaled up from fewer rows. A target is met only if it is met
through every interface."""
_LINEAR, _FLAT = 1.2, 1.1  # the growth, in time a row and in memory, that still counts as none


def _seconds(timing: Timing, interface: str) -> float:
    return timing.work if interface == "library" else timing.seconds


@dataclass
class Row:
    feature: str
    rows: int
    ours: dict[str, Timing]
    peers: dict[str, Timing]
    floors: dict[str, Timing]
    target: float | None

    @property
    def fastest(self) -> str:
        return min(self.peers, key=lambda name: self.peers[name].work)

    @property
    def ratios(self) -> dict[str, float]:
        return {
            name: min(_seconds(peer, name) for peer in self.peers.values()) / _seconds(timing, name)
            for name, timing in self.ours.items()
        }

    @property
    def met(self) -> bool | None:
        return None if self.target is None else min(self.ratios.values()) >= self.target

    def _shown(self, timing: Timing | None, interface: str = "library") -> str:
        if timing is None:
            return ""
        return f"{'~' * (timing.rows < self.rows)}{_seconds(timing, interface):.3f}"

    def lines(self) -> Iterator[str]:
        ours = "".join(f"{self._shown(self.ours.get(name), name):>9}" for name in INTERFACES)
        peak, fastest = next(iter(self.ours.values())).peak_mb, self.peers[self.fastest]
        whole = f"{self._shown(fastest, 'command')} " * ("command" in self.ours)
        peer = f"{self.fastest} {whole}{self._shown(fastest)}"
        ratios = " ".join(f"{ratio:.1f}x" for ratio in self.ratios.values())
        target = f"{self.target:g}x {'met' if self.met else 'MISSED'}" if self.target else ""
        start = f"{self.feature:<16}{self.rows:>11,}{ours}{peak:>6.0f}"
        yield f"{start}  {peer:<29}{ratios:<20}{target}".rstrip()
        slower = {name: its for name, its in self.peers.items() if name != self.fastest}
        for title, timings in ("slower peers", slower), ("floors", self.floors):
            if timings and self.rows > SMALL:
                listed = (f"{name} {self._shown(its)}" for name, its in timings.items())
                yield f"    {title}: {', '.join(listed)}"

    def as_dict(self) -> dict[str, object]:
        groups = {"ours": self.ours, "peers": self.peers, "floors": self.floors}
        timings = {k: {name: its._asdict() for name, its in v.items()} for k, v in groups.items()}
        return vars(self) | timings | {"ratios": self.ratios, "met": self.met}


def scaling(small: Row, large: Row) -> tuple[str, bool] | None:
    """Whether the command's time is linear in the rows, and its memory flat."""
    if "command" not in small.ours:
        return None
    before, after = small.ours["command"], large.ours["command"]
    time = after.seconds / large.rows / (before.seconds / small.rows)
    memory = after.peak_mb / before.peak_mb
    met = time <= _LINEAR and memory <= _FLAT
    return f"time a row x{time:.2f}, memory x{memory:.2f}: {'met' if met else 'MISSED'}", met


class Table:
    """Features share the timings of the peers and floors that they have in common."""

    def __init__(self, files: Files, repeats: int) -> None:
        self._files, self._repeats = files, repeats
        self._timings: dict[str, Timing] = {}

    def _time(self, entry: Entry, rows: int) -> Timing:
        if (key := repr((entry, rows))) not in self._timings:
            runs = [entry.time(self._files, rows) for _ in range(self._repeats)]
            self._timings[key] = sorted(runs, key=lambda run: run.work)[len(runs) // 2]
        return self._timings[key]

    @staticmethod
    def _ours(feature: Feature) -> dict[str, Entry]:
        piped = feature.command and feature.command._replace(is_piped=True)
        entries = zip(INTERFACES, (feature.command, piped, feature.library), strict=True)
        return {name: entry for name, entry in entries if entry}

    def warm_up(self, feature: Feature) -> None:
        """Compile the command's kernels. A library's call does so itself."""
        if feature.command:
            feature.command.time(self._files, SMALL)

    def generate(self, feature: Feature, size: int) -> None:
        rows = max(size // feature.divisor, min(size, SMALL))
        for entry in *self._ours(feature).values(), *feature.peers:
            self._files.input(entry.suffix, min(rows, getattr(entry, "most_rows", rows)))

    def row(self, name: str, feature: Feature, size: int) -> Row:
        rows = max(size // feature.divisor, min(size, SMALL))
        ours = {its: self._time(entry, rows) for its, entry in self._ours(feature).items()}
        peers = {peer.name: self._time(peer, rows) for peer in feature.peers}
        floors = {its.name: self._time(its, rows) for its in feature.floors if size > SMALL}
        target = 2 if feature.is_headline and size < FULL else feature.target
        return Row(name, rows, ours, peers, floors, target if size >= BULK else None)

    def stages(self, suffix: str, rows: int) -> dict[str, float]:
        """Processor seconds in each stage, the serial share, and the most that cores can gain."""
        paths = [self._files.warm(suffix, its) for its in (SMALL, rows)]
        seconds = json.loads(run_python(["-m", "bench.matrix.inside", *paths]).stdout)
        share = max(seconds["reading"], seconds["learning"]) / sum(seconds.values())
        return {**seconds, "serial_share": share, "ceiling": 1 / share}
