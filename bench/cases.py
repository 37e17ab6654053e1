"""Every case and its target."""

from bench.checks import Case, Memory, Speed, StartUp
from bench.programs import READ_JSON, STREAMLEARN, VW
from bench.runner import Job


def ours(suffix: str, flags: str = "") -> Job:
    return Job(STREAMLEARN, suffix, flags)


def vw(suffix: str, flags: str = "-b 22") -> Job:
    return Job(VW, suffix, flags)


def all_pairs(suffix: str) -> Speed:
    flags = "--format vw --cross *:* --bits 24 --optimizer adagrad --learning-rate 0.005"
    return Speed(ours(suffix, flags), vw(suffix, "-q :: -b 24 --adaptive -l 0.005"), 10, divisor=10)


CASES: dict[str, Case] = {
    "vw": Speed(ours("vw"), vw("vw"), ratio=7, loss_no_worse=True),
    "vw2": Speed(ours("vw2", "--format vw"), vw("vw2"), ratio=6, loss_no_worse=True),
    "tsv": Speed(ours("tsv"), vw("vw"), ratio=6),
    "parquet": Speed(ours("parquet"), vw("vw"), ratio=6),
    "pairs": all_pairs("vw-letters"),
    "pairs-grouped": all_pairs("vw"),  # VW makes two groups of i1.. and c1.., which suits it best
    "gzip": Speed(ours("vw.gz"), vw("vw.gz"), ratio=5),
    "jsonl": Speed(ours("jsonl"), Job(READ_JSON, "jsonl"), ratio=1 / 1.5, divisor=5),
    "memory-vw": Memory(ours("vw")),
    "memory-tsv": Memory(ours("tsv")),
    "memory-parquet": Memory(ours("parquet")),
    "start-up": StartUp(help=0.15, warm=0.8, cold=20),
}
