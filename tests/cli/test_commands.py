import json
import math
import re

import pytest

import streamlearn as sl
from tests.running.support import SMALL, rows, tags
from tests.support import run, summary

METRICS = "rows", "skipped", "loss", "log_loss", "auc", "normalized_entropy", "calibration"


def test_train_reports_the_loss_of_the_predictions_that_it_writes(here):
    done = run("train", "log.vw", *SMALL, "-p", "-", "--json", "--quiet")
    assert tags(done.stdout) == [*range(1000)]
    chances = [float(line.split()[0]) for line in done.stdout.splitlines()]
    loss = -sum(math.log(1 - p if n % 3 else p) for n, p in enumerate(chances)) / 1000
    result = json.loads(done.stderr)
    assert result.keys() >= {*METRICS, "seconds", "rows_per_second"}
    assert (result["rows"], result["log_loss"]) == (1000, pytest.approx(loss))


def test_predict_prints_the_librarys_numbers_with_tags_and_nan_for_a_bad_row(here):
    (here / "log.vw").write_bytes(rows(0, 2) + b"|a x:1,5\n|a x1\n")
    p = sl.load("model.npz").predict("log.vw")
    done = run("predict", "-m", "model.npz", "log.vw")
    assert done.stdout == f"{p[0]:.9g}\tr0\n{p[1]:.9g}\tr1\nnan\n{p[3]:.9g}\n"
    assert done.stderr.count("skipped 1 in all") == 1


def test_evaluate_gives_the_librarys_metrics_as_text_and_as_json(here):
    expected = sl.load("model.npz").evaluate("log.vw").as_dict()
    result = summary("evaluate", "-m", "model.npz", "log.vw")
    assert [result[name] for name in METRICS] == [expected[name] for name in METRICS]
    text = run("evaluate", "-m", "model.npz", "log.vw").stdout
    assert re.search(rf"^rows +1,000\n(.*\n)+log loss +{expected['log_loss']:.6g}\n", text)


def test_rejects_on_stdout_have_it_to_themselves(here):
    data = rows(0, 5) + b"bad\n"
    done = run("evaluate", "-m", "model.npz", "--rejects", "-", "--json", stdin=data)
    assert done.stdout == "bad\n" and '"skipped": 1' in done.stderr


def test_a_metric_that_does_not_apply_is_null(here):
    result = summary("train", "log.vw", *SMALL, "--loss", "squared")
    assert result["loss"] > 0 and result["log_loss"] is result["auc"] is None


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("train missing.vw", 1, "missing.vw: No such file"),
        ("train", 1, "the input is empty"),
        ("predict -m missing.npz", 1, "cannot read the model missing.npz"),
        ("predict -m log.vw", 1, "log.vw is damaged or not a streamlearn model"),
        ("predict", 2, "--model"),
        ("train --bits 99", 2, "--bits must be"),
        ("train --resume model.npz --bits 11", 2, "cannot change"),
        ("train --checkpoint-every 5s", 2, "needs --checkpoint"),
    ],
)
def test_failures_have_a_status_and_a_message(command, status, message, here):
    done = run(*command.split(), status=status)
    assert message in done.stderr and not done.stdout
