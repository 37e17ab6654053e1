import io
from types import SimpleNamespace

import pytest

from bench.faults.live import Live
from streamlearn.running.watch import ModelWatcher
from tests.running.support import learned, rows


def answer(live, row):
    live.send(row)
    return live.line().partition(b"\t")[0].decode()


def expected(model, data):
    return f"{model.predict(io.BytesIO(data))[0]:.9g}"


def test_the_next_row_is_scored_by_the_new_model_unless_that_is_unfit(here):
    row, first = rows(0, 1), learned(rows(0, 100))
    second = learned(rows(0, 500), bits=12, crosses=["a:b"])
    with Live("predict", "-m", "model.npz", "--watch") as live:
        assert answer(live, row) == expected(first, row)
        second.save("model.npz")
        assert answer(live, row) == expected(second, row) != expected(first, row)
        learned(rows(0, 100), hash_seed=1).save("model.npz")
        assert answer(live, row) == expected(second, row)
        (here / "model.npz").write_bytes(b"PK half a copy")
        assert answer(live, row) == expected(second, row)
        (here / "model.npz").unlink()
        assert answer(live, row) == expected(second, row)
        first.save("model.npz")
        assert answer(live, row) == expected(first, row)
        assert live.stderr.count("keeping the earlier model") == 2


@pytest.mark.parametrize("change", [{"hashing": "vw"}, {"ngrams": 2}, {"decimal": "comma"}])
def test_a_model_whose_rows_are_read_otherwise_is_not_taken(here, change, caplog):
    watcher = ModelWatcher("model.npz", {})
    first, run = watcher.model, SimpleNamespace()
    learned(rows(0, 100), **change).save("model.npz")
    assert list(watcher.watching(iter([None]), run)) == [None]
    assert run.model is first and "restart to use it" in caplog.text


def test_a_model_that_needs_a_column_which_is_not_being_parsed_is_not_taken(here):
    header, row = b"click,site,ad\n", b"1,a,b\n"
    first = learned(b"click,site\n1,a\n0,c\n")
    first.save("model.npz")
    with Live("predict", "-m", "model.npz", "--watch") as live:
        assert answer(live, header + row) == expected(first, header + row)
        learned(header + b"1,a,b\n0,c,d\n" * 9).save("model.npz")
        assert answer(live, row) == expected(first, header + row)
        assert "restart to use it" in live.stderr
