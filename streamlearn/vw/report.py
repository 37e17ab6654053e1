"""What VW prints on stderr, which scripts search: the banner, the progress table, the summary."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from streamlearn.compiled import Array
from streamlearn.errors import printable
from streamlearn.learning.losses import loss_of
from streamlearn.settings import Settings
from streamlearn.vw.flags import Flags

_FILES = {
    "final_regressor": "final_regressor",
    "predictions": "predictions",
    "raw_predictions": "raw predictions",
}


def banner(flags: Flags, settings: Settings, cache: str | None) -> Iterator[str]:
    for name in "l1", "l2":
        if getattr(settings, name):
            yield f"using {name} regularization = {getattr(settings, name):g}"
    if "testonly" in flags:
        yield "only testing"
    for name, title in _FILES.items():
        if name in flags:
            yield f"{title} = {printable(flags[name], 400)}"
    yield f"using cache_file = {printable(cache, 400)}" if cache else "using no cache"
    yield f"Reading datafile = {printable(flags.get('data', 'stdin'), 400)}"
    yield f"Num weight bits = {settings.bits}"
    constants = {
        "ftrl_alpha" if settings.optimizer == "ftrl" else "learning rate": settings.learning_rate,
        "ftrl_beta": settings.ftrl_beta,
        "initial_t": settings.initial_t,
        "power_t": settings.decay_power,
    }
    yield from (f"{title} = {value:g}" for title, value in constants.items() if value is not None)
    yield "average  since         example        example        current        current  current"
    yield "loss     last          counter         weight          label        predict features"


def progress_line(event: Sequence[float]) -> str:
    *means, rows, weight, label, prediction, features, is_held = event
    lacking = "unknown" if is_held else "n.a."
    average, recent = (lacking if math.isnan(mean) else f"{mean:.6f}"[:8] for mean in means)
    shown = "unknown" if math.isnan(label) else f"{label:.4f}"
    return (
        f"{average:<8} {recent:<8} {rows:12.0f} {weight:14.1f} {shown:>14} {prediction:14.4f} "
        f"{features:8.0f}{' h' * int(is_held)}"
    )


def _best_constant(sums: dict[str, float], settings: Settings) -> Iterator[str]:
    """From the weights of the two labels, as VW has it. It takes 0 for a missing second label."""
    low, high = sorted(np.nan_to_num([sums["first_label"], sums["second_label"]]).tolist())
    total, has_two = sums["weight"], not sums["more_labels"]
    if low == high or not total or settings.loss == "poisson":
        return
    lows = (sums["label_sum"] - high * total) / (low - high)
    if settings.has_binary_labels:
        low, high, lows = -1.0, 1.0, (total - sums["label_sum"]) / 2
    highs = total - lows
    if settings.loss == "squared":
        best = sums["label_sum"] / total
    elif not has_two:
        return
    elif settings.loss == "quantile":
        best = high if (settings.quantile_tau or 0) * total < highs else low
    elif settings.loss == "logistic" and lows > 0 and highs > 0:
        best = math.log(highs / lows)
    else:
        best = high if highs > lows else low
    yield f"best constant = {best:.6f}"
    if has_two:
        loss, low = loss_of(settings), 0.0 if settings.has_binary_labels else low
        cost = lows * loss.value(best, low) + highs * loss.value(best, high)
        yield f"best constant's loss = {cost / total:.6f}"


def summary(
    record: Array, settings: Settings, passes: int, best_holdout: float | None
) -> Iterator[str]:
    """`best_holdout` is None without holdout, and infinite if that had no rows."""
    sums = {name: float(record[name][0]) for name in record.dtype.names or ()}
    yield "\nfinished run"
    if passes > 1:
        yield f"number of examples per pass = {int(sums['rows']) // passes}"
        yield f"passes used = {passes}"
    else:
        yield f"number of examples = {sums['rows']:.0f}"
    yield f"weighted example sum = {sums['weight'] + sums['unlabelled_weight']:.6f}"
    yield f"weighted label sum = {sums['label_sum']:.6f}"
    if best_holdout is None:
        average = f"{sums['loss'] / sums['weight']:.6f}" if sums["weight"] else "n.a."
    else:
        average = f"{best_holdout:.6f} h" if best_holdout < math.inf else "undefined (no holdout)"
    yield f"average loss = {average}"
    yield from _best_constant(sums, settings)
    yield f"total feature number = {sums['features']:.0f}"
