"""Compare `streamlearn vw` with the Vowpal Wabbit wheel: python -m bench.vw_agreement.

Each seeded case trains with random flags, then predicts from the saved model and from VW's readable
model, and trains on. With --data, the public samples are compared too.
"""

import argparse
import contextlib
import gzip
import io
import logging
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.vw_cases import is_adaptive, make_case
from streamlearn.cli.vw_course import run_vw
from streamlearn.vw.flags import parse

TOLERANCE = 1e-3
Program = Callable[[Sequence[str]], str]  # takes the flags, and gives what it printed on stderr

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")
_STABLE_FLAGS = (
    "",
    "--loss_function logistic",
    "--loss_function logistic --link logistic -b 22 --l2 1e-7 -l 0.1",
    "--loss_function logistic --passes 3 -c -k",
    "--loss_function hinge",
    "--loss_function logistic --ngram 2 --skips 1",
)
_OTHER_FLAGS = (  # on raw counts these diverge, in VW too, and then rounding decides everything
    "--loss_function logistic --ftrl --ftrl_alpha 0.05 --l1 1",
    "--loss_function logistic --sgd -l 0.1",
    "--loss_function logistic -q ic -l 0.05",
)


def wheel(words: Sequence[str]) -> str:
    import vowpalwabbit

    workspace = vowpalwabbit.Workspace(arg_list=list(words), enable_logging=True)
    workspace.finish()
    return "\n".join(workspace.get_driver_output())


def ours(words: Sequence[str]) -> str:
    """In this process, whose signal handlers and log are put back afterwards."""
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    log = logging.getLogger("streamlearn")
    before = log.handlers, log.propagate, log.level
    try:
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            status = run_vw(parse(words))
    finally:
        log.handlers, log.propagate = before[:2]
        log.setLevel(before[2])
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if status:
        sys.exit(status)
    return printed.getvalue()


class Outputs(NamedTuple):
    predictions: str
    raw: str
    report: str  # from the progress table on


def outputs(program: Program, words: Sequence[str], folder: Path) -> Outputs:
    files = folder / "predictions", folder / "raw"
    printed = program([*words, "-p", str(files[0]), "-r", str(files[1])])
    report = printed[printed.index("average  since") :]
    report = re.sub(r"(?m)^(\[?warning|note:).*\n", "", report)
    return Outputs(files[0].read_text(), files[1].read_text(), report)


def distance(expected: str, found: str) -> float:
    """The largest |difference| / max(1, |VW's|) of the numbers; infinite if other text differs."""
    if _NUMBER.sub("#", expected).split() != _NUMBER.sub("#", found).split():
        return float("inf")
    wanted, got = (np.array(_NUMBER.findall(text), float) for text in (expected, found))
    return float(np.max(np.abs(wanted - got) / np.maximum(np.abs(wanted), 1), initial=0))


def _gaps(step: str, expected: Outputs, found: Outputs) -> dict[str, float]:
    pairs = zip(Outputs._fields, expected, found, strict=True)
    return {f"{step} {name}": distance(wanted, got) for name, wanted, got in pairs}


def compare_case(seed: int, folder: Path) -> dict[str, float]:
    """The distance of each output. Only VW is given its unstored flags again."""
    case = make_case(seed)
    train, test, theirs, mine, text = (
        str(folder / name) for name in ("train.vw", "test.vw", "m.bin", "m.npz", "m.txt")
    )
    Path(train).write_text(case.train)
    Path(test).write_text(case.test)
    training = ["-d", train, *case.flags, *case.unstored]
    steps = {
        "train": ([*training, "-f", theirs, "--readable_model", text], [*training, "-f", mine])
    }
    if not any(" " in word for word in case.flags):  # VW cannot load a model with that group
        loading = ["-d", test, *case.unstored, "-i"]
        steps["test"] = [*loading, theirs, "-t"], ["-d", test, "-i", mine, "-t"]
        steps["import"] = [*loading, theirs, "-t"], [*loading, text, "-t"]
        # VW forgets the factor that --initial_t gives; FTRL without its state drops its weights.
        is_whole = not {"--ftrl", "--predict_only_model"} <= {*case.flags}
        if is_whole and (is_adaptive(case.flags) or "--initial_t" not in case.flags):
            steps["import and resume"] = [*loading, theirs], [*loading, text]
        # VW forgets its learner with the first, and miscounts t after loading without the second.
        if "--predict_only_model" not in case.flags and is_adaptive(case.flags):
            steps["resume"] = [*loading, theirs], ["-d", test, "-i", mine]
    gaps: dict[str, float] = {}
    for step, (its, own) in steps.items():
        gaps |= _gaps(step, outputs(wheel, its, folder), outputs(ours, own, folder))
    return gaps


def criteo_as_vw(path: Path, separator: str) -> Iterator[str]:
    """Counts in one namespace, as values after : or as names after =; categories in another."""
    with gzip.open(path, "rt") as file:
        for line in file:
            label, *cells = line.rstrip("\n").split("\t")
            counts = (f"i{k}{separator}{cell}" for k, cell in enumerate(cells[:13], 1) if cell)
            names = (f"c{k}={cell}" for k, cell in enumerate(cells[13:], 1) if cell)
            yield f"{2 * int(label) - 1} |i {' '.join(counts)} |c {' '.join(names)}\n"


def compare_file(path: Path, flags: str, folder: Path) -> dict[str, float]:
    words = ["-d", str(path), *flags.replace(" -c ", f" --cache_file {folder}/cache ").split()]
    return _gaps("train", outputs(wheel, words, folder), outputs(ours, words, folder))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.vw_agreement", description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="how many (default %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--data", type=Path, help="the folder of public samples")
    options, worst = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(options.first, options.first + options.cases):
            gaps = compare_case(seed, folder)
            worst.append(max(gaps.values()))
            if missed := {name: f"{gap:.2g}" for name, gap in gaps.items() if gap > TOLERANCE}:
                case = make_case(seed)
                print(f"case {seed}: {shlex.join(case.flags + case.unstored)}: {missed}")
        agreeing = [gap for gap in worst if gap <= TOLERANCE]
        if agreeing:
            print(
                f"{len(agreeing)} of {len(worst)} cases agree within {TOLERANCE:g}: "
                f"median {np.median(agreeing):.1e}, largest {max(agreeing):.1e}"
            )
        if options.data:
            counts, names = folder / "criteo-counts", folder / "criteo-names"
            for path, separator in (counts, ":"), (names, "="):
                lines = criteo_as_vw(options.data / "clicks/criteo.tsv.gz", separator)
                path.write_text("".join(lines))
            for path in options.data / "text/rcv1.vw.gz", counts, names:
                for flags in _STABLE_FLAGS + _OTHER_FLAGS * (path != counts):
                    gaps = compare_file(path, flags, folder)
                    print(f"{path.name:<13} {flags:<66}", *(f"{gap:.1e}" for gap in gaps.values()))


if __name__ == "__main__":
    main()
