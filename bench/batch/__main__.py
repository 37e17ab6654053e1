"""Time `streamlearn.batch` and scikit-learn on the same problems, and print a Markdown table."""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from bench.batch.cases import CASES, Contest

_MOST_RUNS = 5
_ENOUGH_SECONDS = 2.0


def _best_time(run: Callable[[], Any]) -> tuple[float, Any]:
    """The fastest of a few runs; a slow one is not repeated."""
    times: list[float] = []
    time.sleep(0.1)  # BLAS and OpenMP threads spin for a while after the previous work
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def _compare(contest: Contest) -> tuple[list[str], float | None]:
    """A row's cells, and the speed-up: zero if our result is worse, None without a peer."""
    seconds, result = _best_time(contest.ours)
    value = contest.value(result)
    if contest.peer is None:
        return [f"{seconds:.4f}", "", "", contest.measure, f"{value:.6g}", ""], None
    peer_seconds, result = _best_time(contest.peer)
    peer_value = contest.value(result)
    equal = value <= peer_value + contest.slack * abs(peer_value)
    speed_up = peer_seconds / seconds
    cells = [f"{seconds:.4f}", f"{peer_seconds:.4f}", f"{speed_up:.1f}x", contest.measure]
    cells += [f"{value:.6g}" + " (worse)" * (not equal), f"{peer_value:.6g}"]
    return cells, speed_up if equal else 0.0


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.batch", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=CASES, default=CASES, metavar="NAME", help="of %(choices)s")
    add("--size", choices=["small", "large"], help="default: both")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", ConvergenceWarning)  # some cases fix the iterations
    header = "Case", "Shape", "Ours, s", "Peer, s", "Speed-up", "Measure", "Ours", "Peer"
    for size in [options.size] if options.size else ["small", "large"]:
        _print_row(*header)
        _print_row(*["---"] * len(header))
        speed_ups = []
        for name in options.only:
            case = CASES[name]
            case.build(case.small).ours()  # compiles or loads the kernels
            contest = case.build(getattr(case, size))
            cells, speed_up = _compare(contest)
            _print_row(name, f"{getattr(case, size):,} × {contest.width:,}", *cells)
            speed_ups += [] if speed_up is None else [speed_up]
        behind, double = sum(s < 1 for s in speed_ups), sum(s >= 2 for s in speed_ups)
        print(
            f"\n{size}: of {len(speed_ups)}, {behind} slower or worse, {double} at 2x or better\n"
        )


if __name__ == "__main__":
    main()
