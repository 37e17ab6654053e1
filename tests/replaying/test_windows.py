"""The blocks behind each window's interval."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import streamlearn as sl

TRIES = {"optimizer": ["auto", "ftrl"]}


def second(result):
    return next(entry for entry in result.configurations if entry["number"] == 2)


def test_a_window_whose_rows_share_one_time_has_the_interval_of_its_blocks(table, tmp_path):
    rows = table[:2560].append_column(
        "hour", pa.array(np.repeat([14102100, 14102101], [512, 2048]))
    )
    options = {"time": "hour", "time_format": "YYMMDDHH", "bits": 14, "block_size": 9000}
    result = sl.replay(rows, tries=TRIES, predictions=tmp_path, **options)
    assert result.summary["window"] == "1h"
    y = rows["click"].to_numpy()
    losses = [-np.log(np.abs(1 - y - np.loadtxt(tmp_path / f"{k}.txt"))) for k in (2, 1)]
    for window, part in zip(second(result)["windows"], np.s_[:512, 512:], strict=True):
        blocks = (its[part].reshape(64, -1).mean(axis=1) for its in losses)
        found, expected = window["difference"], stats.ttest_rel(*blocks).confidence_interval()
        assert (found["low"], found["high"]) == pytest.approx(expected, abs=1e-7)


def test_windows_that_widen_amid_disordered_times_do_not_depend_on_the_batches(table):
    random = np.random.default_rng(3)
    times = 1_700_000_000 + np.cumsum(random.integers(0, 9, 3000)) + random.integers(0, 400, 3000)
    rows = table.append_column("ts", pa.array(times, mask=np.arange(3000) < 5))
    one, many = (
        second(sl.replay(rows, tries=TRIES, time="ts", bits=14, block_size=size))["windows"]
        for size in (1 << 22, 9000)
    )
    assert [its["labelled"] for its in one] == [*np.unique(times[5:] // 300, return_counts=True)[1]]
    assert sum(its["difference"]["low"] is not None for its in one) > 30
    for ours, theirs in zip(one, many, strict=True):
        assert ours.pop("difference") == pytest.approx(theirs.pop("difference"))
        assert ours == pytest.approx(theirs)


def test_a_window_with_hardly_a_click_names_no_better_model(table):
    clicks = table["click"].to_numpy() * (np.arange(3000) < 2000)
    rows = table.drop_columns("click").append_column("click", pa.array(clicks))
    result = sl.replay(rows, tries=TRIES, window=1000, bits=14)
    has_interval = [its["difference"]["low"] is not None for its in second(result)["windows"]]
    assert has_interval == [True, True, False]
