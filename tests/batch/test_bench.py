import pytest

from bench.batch.__main__ import main
from bench.batch.cases import CASES


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [name for name in CASES if name != "recommender"])
def test_our_result_is_as_good_as_the_peers(name):
    contest = CASES[name].build(CASES[name].small)
    ours, peer = contest.value(contest.ours()), contest.value(contest.peer())
    assert ours <= peer * (1 + contest.slack)


def test_the_table(capsys):
    main(["--only", "pca", "recommender", "--size", "small"])
    _, _, pca, recommender, _, summary, _ = capsys.readouterr().out.splitlines()
    assert pca.startswith("| pca | 2,000 × 50 |")
    assert "test RMSE | 0.3" in recommender
    assert summary.startswith("small: of 1,")
