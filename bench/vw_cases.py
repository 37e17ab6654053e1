"""Seeded VW files and command lines, for comparing `streamlearn vw` with Vowpal Wabbit."""

import math
import random
from typing import NamedTuple

_NAMESPACES = ("", "a", "ab", "b", "c", "12")
_NAMES = ("x", "y", "word", "7", "007", "-7", "123456789012", "é", "k=v", "a_rather_long_name")
_TERMS = {
    "-q": ("ab", "ba", "aa", "a:", ":b", "::", "bc", " a", "1a"),
    "--cubic": ("abc", "aab", "aba", "ab:", "a::", ":::"),
    "--interactions": ("ca", "cba", "abca"),
}
_SWITCHES = ("--sgd", "--adaptive", "--normalized", "--invariant")
_LOSSES = ("squared", "classic", "logistic", "hinge", "quantile", "poisson")


class Case(NamedTuple):
    train: str
    test: str
    flags: list[str]
    unstored: list[str]  # the flags that VW's model file forgets, and so must be given again


def _feature(draw: random.Random, scale: float) -> tuple[str, float]:
    """Its text, and its part in the label."""
    name = draw.choice(_NAMES) + draw.choice(["", "", "1", "2"])
    effect, kind = math.sin(sum(name.encode())), draw.random()
    value = draw.uniform(-scale, scale)
    text = draw.choice([f"{value:.3f}", f"{value:.7e}", repr(value), str(round(value))])
    if kind < 0.5:
        return name, effect
    if kind < 0.85:
        return f"{name}:{text}", effect * value / scale
    return (f"{name}:{draw.choice(['red', 'blue'])}", effect) if kind < 0.95 else (f":{text}", 0)


def _line(draw: random.Random, loss: str, is_binary: bool, scale: float) -> str:
    sections, truth = [], draw.gauss(0, 0.3)
    for namespace in draw.choices(_NAMESPACES, k=draw.randint(1, 4)):
        features = [_feature(draw, scale) for _ in range(draw.randint(1, 3))]
        truth += sum(effect for _, effect in features) / 2
        factor = ":0.5" if namespace and draw.random() < 0.1 else ""
        sections.append(" ".join([f"|{namespace}{factor}", *(text for text, _ in features)]))
    label = f"{truth + 1:.3f}"
    if is_binary:
        label = "1" if truth > 0 else "-1"
    elif loss == "poisson":
        label = str(int(math.exp(min(truth, 2))))
    header = draw.choices(
        [[label], [label, draw.choice(["0.5", "2", "0"])], [label, "1", "0.25"], []], [16, 3, 1, 1]
    )[0]
    tag = draw.choice(["", "", "'tag ", "id7"])
    return "".join(f"{word} " for word in header) + tag + " ".join(sections)


def _some(draw: random.Random, chance: float, choices: dict[str, tuple[str, ...]]) -> list[str]:
    """Each flag with that chance, and one of its values if it has any."""
    chosen = (flag for flag in choices if draw.random() < chance)
    return [
        word for flag in chosen for word in [flag, *draw.sample(choices[flag] or [""], 1)] if word
    ]


def _learner(draw: random.Random, loss: str) -> tuple[list[str], list[str]]:
    """Its stored and its unstored flags. Steps are kept small enough not to amplify rounding."""
    penalties = _some(draw, 0.2, {"--l1": ("1e-4", "0.002"), "--l2": ("1e-4", "0.01")})
    if draw.random() < 0.25:
        alpha = ["--ftrl_alpha", draw.choice(["0.02", "0.1"])]
        return ["--ftrl"], alpha + penalties + _some(draw, 0.4, {"--ftrl_beta": ("0.5", "2")})
    flags = _some(draw, draw.choice([0, 0.5]), dict.fromkeys(_SWITCHES, ()))
    is_damped = (not flags or "--invariant" in flags) and loss != "classic"
    if flags or not is_damped or draw.random() < 0.5:
        flags += ["-l", draw.choice(["0.1", "0.3", "1"] if is_damped else ["0.002", "0.005"])]
    flags += _some(draw, 0.2, {"--power_t": ("0", "0.3", "1"), "--initial_t": ("1", "3")})
    return flags, penalties


def is_adaptive(flags: list[str]) -> bool:
    return "--adaptive" in flags or not {*_SWITCHES} & {*flags}


def make_case(seed: int, rows: int = 200) -> Case:
    draw = random.Random(seed)
    loss = draw.choice(_LOSSES)
    is_binary = loss in ("logistic", "hinge") or (loss != "poisson" and draw.random() < 0.3)
    flags, unstored = _learner(draw, loss)
    unstored += ["--loss_function", loss]
    if loss == "quantile":
        unstored += _some(draw, 0.7, {"--quantile_tau": ("0.2", "0.9")})
    if is_binary:
        unstored += _some(draw, 0.2, {"--classweight": ("1:2", "1:3,-1:0.5")})
    if is_binary and draw.random() < 0.15:
        flags += ["--binary"]
    else:
        flags += _some(draw, 0.3, {"--link": ("identity", "logistic", "glf1", "poisson")})
    flags += _some(draw, 0.15, _TERMS) + _some(draw, 0.2, {"-q": _TERMS["-q"]})
    flags += _some(
        draw,
        0.15,
        {
            "-b": ("10", "16", "20"),
            "--hash": ("all", "strings"),
            "--hash_seed": ("5",),
            "--ignore": ("a", "bc", " "),
            "--keep": ("ab", "abc "),
            "--noconstant": (),
            "--examples": (str(rows // 2),),
            "--holdout_after": (str(rows // 3),),
            "-P": ("50", "1.5"),
            "--predict_only_model": (),
            "--random_seed": ("3",),
        },
    )
    if is_adaptive(flags) or "--normalized" in flags or "--invariant" not in flags:
        flags += _some(draw, 0.15, {"--ignore_linear": ("a", "b")})  # docs/vw.md says why only here
    if "-b" not in flags and draw.random() < 0.1:  # VW lists every slot
        flags += ["-b", "12"]
        holder = flags if "--predict_only_model" in flags else unstored  # which lists them all
        holder += ["--initial_weight", draw.choice(["0.02", "-0.01"])]
    if draw.random() < 0.2:
        group = draw.choice(["", "a"])
        flags += ["--ngram", group + draw.choice("23")]
        flags += _some(draw, 0.5, {"--skips": (f"{group}1", f"{group}2")})
    if draw.random() < 0.1:
        unstored += ["--min_prediction", "-1.5", "--max_prediction", "2"]
    if draw.random() < 0.3:
        flags += ["--passes", draw.choice("236"), "-c", "-k"]
        choices = {"--holdout_off": (), "--holdout_period": ("3",), "--early_terminate": ("1", "2")}
        flags += _some(draw, 0.35, choices)
        flags += _some(draw, 0.4 * ("--ftrl" not in flags), {"--decay_learning_rate": ("0.5",)})
    scale = draw.choice([1, 2])
    train, test = (
        "".join(_line(draw, loss, is_binary, scale) + "\n" for _ in range(count))
        for count in (rows, rows // 4)
    )
    return Case(train, test, flags, unstored)
