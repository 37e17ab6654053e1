"""Ablation and suggested crosses."""

import numpy as np
import pyarrow as pa

import streamlearn as sl
from data_gen import Log


def test_leaving_a_field_out_equals_ignoring_it(table):
    few = table.select(["click", "i1", "i2", "c2", "c9"])
    result = sl.replay(few, ablate=True, bits=14, crosses="c9:*", block_size=20_000)
    lines = result.summary["ablation"]
    assert {line["field"] for line in lines} == {*few.column_names[1:]}
    for line in lines:
        crosses = None if line["field"] == "c9" else "c9:*"
        expected = sl.Learner(bits=14, crosses=crosses, ignore=line["field"]).learn(few)
        alone = sl.Learner(bits=14).learn(few.select(["click", line["field"]]))
        assert (line["loss"], line["loss_alone"], line["leak"]) == (
            expected.loss,
            alone.loss,
            False,
        )
    losses = [line["loss"] for line in lines]
    assert losses == sorted(losses, reverse=True)


def test_fields_that_give_the_label_away_are_flagged_even_when_there_are_two(table, caplog):
    clicks, few = table["click"].to_numpy(), table.select(["click", "i1", "c9"])
    dwell = pa.array(np.random.default_rng(0).integers(1, 300, len(clicks)), mask=clicks == 0)
    few = few.append_column("dwell", dwell).append_column("paid", pa.array(clicks * 5))
    result = sl.replay(few, ablate=True, bits=14)
    assert {line["field"] for line in result.summary["ablation"] if line["leak"]} == {
        "dwell",
        "paid",
    }
    assert "'dwell' seems to give the label away" in caplog.text
    assert str(result).count("LEAK?") == 2


def test_suggested_crosses_are_the_planted_pairs():
    log = Log(seed=1, pairs=3)
    table = log.table(60_000)
    lines = sl.replay(table, suggest_crosses=3, bits=20).summary["suggested_crosses"]
    assert {frozenset(line["cross"].split(":")) for line in lines} == {
        *map(frozenset, log.planted_pairs)
    }
    assert lines[0]["loss"] == sl.Learner(bits=20, crosses=lines[0]["cross"]).learn(table).loss
    assert all(line["difference"]["high"] < 0 for line in lines)
