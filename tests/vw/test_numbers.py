"""Slots and predictions that Vowpal Wabbit 9.11.9 gave, so that they are checked without it."""

import pytest

ROWS = "1 |a x:2 |b y\n-1 2 |a x |b z\n1 |a x:3 |b y\n|a x |b z\n"
LOGISTIC = "--loss_function logistic"


@pytest.mark.parametrize(
    ("features", "flags", "slots"),
    [
        ("| x", "-b 24", [10132251]),
        ("| 7 007 262145 4294967301", "", [7, 7, 1, 5]),
        ("|a 7 -7 7.0", "", [92601, 221218, 69863]),
        ("|12 7 x", "", [19, 98015]),
        ("|12 7 x", "--hash all", [246797, 1498]),
        ("| x 7 |a x", "--hash_seed 5", [142951, 86996, 87490]),
        ("|a é x=3", "", [245264, 233826]),
        ("|a 5:red :red", "", [242995, 100583]),
        ("|a :2 :0 :3 | :4 :5", "", [92594, 92596, 0, 1]),
        ("|a x |b y", "-q ba -q ab", [55432, 152274, 167114]),
        ("|a x y", "-q aa", [55432, 42847, 1680, 31047, 253394]),
        ("|a x |b y", "-q b:", [55432, 152274, 47134, 143940]),
        ("|a x y |b y", "--cubic aba", [55432, 42847, 152274, 1634, 47127, 25412]),
        ("|a x |b y", "-q ab --ignore a", [152274]),
        ("| x |a x |b y", "--keep b", [152274]),
        ("|a x y", "--ngram 3 --skips 1", [55432, 42847, 230855]),
    ],
)
def test_features_get_vws_slots(features, flags, slots, vw):
    _, listing = vw(f"--audit --noconstant {flags}", f"1 {features}\n").lines
    assert [int(item.split(":")[-3]) for item in listing.split("\t")[1:]] == slots


@pytest.mark.parametrize(
    ("flags", "predictions", "loss"),
    [
        ("", [0.289690, 0.086634, -0.250513], 1.290209),
        (LOGISTIC, [0.353028, 0.157758, -0.266262], 0.770210),
        ("--loss_function hinge", [0.433013, 0.257916, -0.279543], 1.152027),
        (f"{LOGISTIC} --sgd -l 0.5", [0.530330, 0.155093, -0.001407], 0.824470),
        (f"{LOGISTIC} --l1 0.01 --l2 0.1", [0.345207, 0.118220, -0.281836], 0.772519),
        (f"{LOGISTIC} --ftrl", [0.416667, 0.117289, -0.027237], 0.793855),
    ],
)
def test_learners_give_vws_predictions(flags, predictions, loss, vw):
    done = vw(f"{flags} -p stdout", ROWS)
    assert done.lines[0] == "0"
    assert [*map(float, done.lines[1:])] == pytest.approx(predictions, abs=2e-5)
    assert float(done.loss) == pytest.approx(loss, abs=2e-5)


def test_the_progress_table_and_the_summary_have_vws_layout(vw):
    printed = vw(f"{LOGISTIC} --link logistic", "1 |a x:2 c:red :4\n").stderr
    lines = printed[printed.index("average  since") :].splitlines()
    assert [line for line in lines if not line.startswith("note:")] == [
        "average  since         example        example        current        current  current",
        "loss     last          counter         weight          label        predict features",
        "0.693147 0.693147            1            1.0         1.0000         0.5000        4",
        "",
        "finished run",
        "number of examples = 1",
        "weighted example sum = 1.000000",
        "weighted label sum = 1.000000",
        "average loss = 0.693147",
        "best constant = 1.000000",
        "best constant's loss = 0.313262",
        "total feature number = 4",
    ]


def test_predictions_have_six_decimals_unless_whole(vw):
    bases = ["0.5", "-3", "1234.56789", "-0.0000004", "0.9999996", "1e10"]
    text = "".join(f"0 1 {base} 't{k} |a x\n" for k, base in enumerate(bases))
    assert vw("-t -r stdout", text).lines == [
        *("0.500000 t0", "-3 t1", "1234.567871 t2", "-0.000000 t3", "1.000000 t4"),
        "10000000000 t5",
    ]
