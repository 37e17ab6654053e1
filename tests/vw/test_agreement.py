"""Against the Vowpal Wabbit wheel. python -m bench.vw_agreement runs many more cases."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench import vw_agreement as agreement
from bench.vw_cases import make_case
from tests import support

pytest.importorskip("vowpalwabbit")


@pytest.mark.parametrize("seed", range(30))
def test_random_flags_give_vws_outputs(seed, tmp_path):
    gaps = agreement.compare_case(seed, tmp_path)
    assert max(gaps.values()) <= agreement.TOLERANCE, (make_case(seed)[2:], gaps)


@pytest.mark.parametrize("flags", ["--loss_function logistic", "--loss_function hinge -b 20"])
def test_the_public_samples_give_vws_outputs(flags, tmp_path):
    criteo = tmp_path / "criteo.vw"
    lines = agreement.criteo_as_vw(support.public_data("clicks/criteo.tsv.gz"), ":")
    criteo.write_text("".join(lines))
    for path in support.public_data("text/rcv1.vw.gz"), criteo:
        assert max(agreement.compare_file(path, flags, tmp_path).values()) <= agreement.TOLERANCE


@pytest.mark.parametrize("flags", ["-l 0 --initial_weight 0.1", "-P 0", "-P 0.5"])
def test_values_at_the_edge_give_vws_outputs(flags, tmp_path):
    (tmp_path / "data.vw").write_text(make_case(2).train)
    gaps = agreement.compare_file(tmp_path / "data.vw", flags, tmp_path)
    assert max(gaps.values()) <= agreement.TOLERANCE


def test_blank_lines_count_towards_the_holdout(tmp_path):
    (tmp_path / "data.vw").write_text(make_case(2).train.replace("\n", "\n\n", 33))
    gaps = agreement.compare_file(tmp_path / "data.vw", "--passes 3 -c -k", tmp_path)
    assert max(gaps.values()) <= agreement.TOLERANCE


@pytest.mark.parametrize(
    "flags",
    [
        "-q ab --ngram a2 --l1 1e-3",
        "--ftrl --binary --cubic aab",
        "--sgd -l 0.1 --predict_only_model",
    ],
)
def test_the_audit_and_the_named_weights_are_vws(flags, vw):
    text = "1 |a x:2 c:red :4 |b y\n-1 2 tg|a x |b z\n1 |a x:3 | y 7\n|a x |b z\n"
    found = vw(f"{flags} --audit --invert_hash ours.txt", text).stdout
    command = [sys.executable, "-m", "vowpalwabbit", "-d", "data.vw", "--quiet", *flags.split()]
    expected = subprocess.check_output([*command, "-a", "--invert_hash", "its.txt"], text=True)
    for its, own in zip(expected.splitlines(), found.splitlines(), strict=True):
        its, own = (" ".join(sorted(line.split("\t"))) for line in (its, own))
        assert agreement.distance(its, own) < 1e-4
    its, own = (Path(name).read_text().splitlines() for name in ("its.txt", "ours.txt"))
    assert len(its) == len(own) and its[:8] == own[:8]
    weights = slice(11 if "--predict_only_model" in flags else 29, None)
    assert agreement.distance(" ".join(its[weights]), " ".join(own[weights])) < 1e-4


def test_vws_own_model_is_refused_and_its_own_cache_replaced(vw):
    Path("data.vw").write_text("1 |a x\n-1 |a y\n")
    agreement.wheel(["-d", "data.vw", "-c", "-f", "model.bin"])
    with pytest.raises(ValueError, match=r"vw -i model\.bin -d /dev/null --readable_model"):
        vw("-t -i model.bin")
    agreement.wheel(["-i", "model.bin", "-d", "/dev/null", "--readable_model", "model.txt"])
    agreement.wheel(["-d", "data.vw", "-t", "-i", "model.bin", "-p", "its"])
    found = vw("-c -t -i model.txt -p stdout").stdout
    assert agreement.distance(Path("its").read_text(), found) < 1e-5
