"""The table's verdicts and its untuned logs. Nothing here depends on a timing."""

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from bench.matrix import shapes
from bench.matrix.entries import Timing
from bench.matrix.table import Row, scaling


def row(rows, command, pipe=1.0, peak_mb=100):
    ours = {"command": Timing(command, peak_mb, rows), "pipe": Timing(pipe, peak_mb, rows)}
    peers = {"slow": Timing(90, 0, rows // 10), "fast": Timing(4, 0, rows)}
    return Row("feature", rows, ours, peers, {}, target=2)


def test_a_target_must_be_met_through_every_interface_against_the_fastest_peer():
    assert row(10**6, 1.9).met
    assert not row(10**6, 2.1).met and not row(10**6, 1, pipe=2.1).met
    first, second = row(10**6, 1).lines()
    assert "fast 4.000" in first and "slow ~90.000" in second


def test_a_process_is_held_against_a_process_and_a_call_against_a_call():
    ours = {"command": Timing(2, 0, 10), "library": Timing(9, 0, 10, start_up=8)}
    peers = {"light": Timing(6, 0, 10, start_up=1), "heavy": Timing(8, 0, 10, start_up=6)}
    assert Row("feature", 10, ours, peers, {}, None).ratios == {"command": 3, "library": 2}


def test_time_must_be_linear_and_memory_flat():
    larger = row(10**7, 10), row(10**7, 13), row(10**7, 10, peak_mb=120)
    assert [scaling(row(10**6, 1), its)[1] for its in larger] == [True, False, False]


@pytest.mark.parametrize(("shape", "columns"), [("narrow", 5), ("wide", 500)])
def test_a_peer_gets_the_same_rows_in_its_own_format(tmp_path, shape, columns):
    for format in "csv", "vw":
        shapes.write(f"{shape}.{format}", 20, tmp_path / format)
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    table = pyarrow.csv.read_csv(tmp_path / "csv", convert_options=options)
    assert table.shape == (20, columns + 1)
    for cells, line in zip(
        table.to_pylist(), (tmp_path / "vw").read_text().splitlines(), strict=True
    ):
        label, *pairs = line.split(" |")
        assert (label == "1") == cells.pop("click")
        assert pairs == [f"{name} {cell}" for name, cell in cells.items() if cell is not None]


def test_row_groups_are_tiny(tmp_path):
    shapes.write("plain.groups.parquet", 2500, tmp_path / "log")
    assert pq.ParquetFile(tmp_path / "log").num_row_groups == 3
