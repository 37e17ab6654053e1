"""From VW's flags to settings: for a new model, or as changes to a stored one."""

import logging
import re
from typing import Any

from streamlearn import kinds
from streamlearn.errors import UsageError, printable
from streamlearn.learning.model import Model
from streamlearn.learning.optimizers.bounds import range_of
from streamlearn.settings import DECLARED, WILDCARD, Settings
from streamlearn.vw.flags import Flags
from streamlearn.vw_groups import groups_in, spell_groups

log = logging.getLogger("streamlearn")

_SETTING_OF_FLAG = {
    "bit_precision": "bits",
    "ignore": "ignore_groups",
    "keep": "keep_groups",
    "power_t": "decay_power",
    "ftrl_alpha": "learning_rate",
    "max-bad": "max_bad",
} | {
    name: name
    for name in (
        *("hash_seed", "ignore_linear", "quantile_tau", "link", "binary", "learning_rate"),
        *("initial_t", "initial_weight", "l1", "l2", "ftrl_beta", "decay_learning_rate"),
    )
}
SWITCHES = {"adaptive": "adaptive", "normalized": "normalize", "invariant": "invariant_steps"}
_DESCENT_FLAGS = ("learning_rate", "power_t", "initial_t", "decay_learning_rate", "sgd", *SWITCHES)
_LOSSES = kinds.choice("squared", "classic", "logistic", "hinge", "quantile", "poisson")
_GRAM = re.compile(rb"(\D?)(\d+)")
LOG_RANGE = 50.0  # logistic and Poisson scores are clipped to ± this
_AS_VW = {
    "hashing": "vw",
    "bits": 18,
    "constant_feature": True,
    "intercept": False,
    "value_scale": "linear",
    "loss": "squared",
    "widen_to_labels": True,
}


def checked(flags: Flags, name: str, kind: kinds.Kind, default: Any = None) -> Any:
    try:
        return kind.parse(flags[name]) if name in flags else default
    except ValueError:
        given = flags[name] if isinstance(flags[name], str) else " ".join(flags[name])
        raise UsageError(f"--{name} must be {kind.expected}, not '{printable(given)}'") from None


def warn_of_idle(flags: Flags, idle: dict[str, str]) -> None:
    """`idle` says of each flag when it has no effect."""
    for name in sorted(idle.keys() & flags):
        log.warning(f"--{name} has no effect {idle[name]}")


def _in_use(flags: Flags, is_ftrl: bool, loss: str) -> Flags:
    """Without the flags that VW would pass over, each of which gets a warning."""
    idle = dict.fromkeys(_DESCENT_FLAGS, "with --ftrl")
    idle = idle if is_ftrl else dict.fromkeys(("ftrl_alpha", "ftrl_beta"), "without --ftrl")
    if "keep" in flags:
        idle["ignore"] = "with --keep"
    if loss != "quantile":
        idle["quantile_tau"] = "without --loss_function quantile"
    warn_of_idle(flags, idle)
    return {name: value for name, value in flags.items() if name not in idle}


def _gram_sizes(flags: Flags, name: str) -> dict[str, int]:
    """A size for all groups replaces those before it."""
    sizes: dict[str, int] = {}
    for word in flags[name]:
        if not (found := _GRAM.fullmatch(groups_in(word))):
            raise UsageError(f"--{name} must be N, or a letter and N, not '{printable(word)}'")
        sizes = sizes if found[1] else {}
        sizes[spell_groups(found[1]) or WILDCARD] = max(int(found[2]), int(name == "ngram"))
    return sizes


def _terms(flags: Flags) -> list[str]:
    for name, order in ("quadratic", 2), ("cubic", 3):
        for term in flags.get(name, ()):
            if len(groups_in(term)) != order:
                raise UsageError(f"--{name} takes {order} letters, not '{printable(term)}'")
    return [term for name in ("quadratic", "cubic", "interactions") for term in flags.get(name, ())]


def _given_settings(flags: Flags) -> dict[str, Any]:
    changes = {
        setting: checked(flags, name, DECLARED[setting].metadata["kind"])
        for name, setting in _SETTING_OF_FLAG.items()
        if name in flags
    }
    if "hash" in flags:
        hashes_all = checked(flags, "hash", kinds.choice("strings", "all")) == "all"
        changes["hashing"] = "vw-all" if hashes_all else "vw"
    if terms := _terms(flags):
        changes["interactions"] = terms
    for name, setting in ("ngram", "ngrams"), ("skips", "skips"):
        if name in flags:
            changes[setting] = _gram_sizes(flags, name)
    if "noconstant" in flags:
        changes["constant_feature"] = False
    if "classweight" in flags:
        changes["classweight"] = ",".join(flags["classweight"])
    if "ftrl" in flags:
        changes["optimizer"] = "ftrl"
    if flags.keys() & {"sgd", *SWITCHES}:
        changes["optimizer"] = "invariant"
        changes |= {setting: name in flags for name, setting in SWITCHES.items()}
    if "loss_function" in flags:
        changes["loss"] = _loss(flags, "")
    if flags.keys() & {"min_prediction", "max_prediction"}:
        changes["widen_to_labels"] = False
        for name in "min_prediction", "max_prediction":
            changes[name] = checked(flags, name, kinds.SIGNED, 0.0)
    return changes


def _loss(flags: Flags, otherwise: str) -> str:
    return checked(flags, "loss_function", _LOSSES, otherwise).replace("classic", "squared")


def _classic_steps(flags: Flags, optimizer: str) -> dict[str, bool]:
    """VW's classic loss is squared loss whose steps are never importance-invariant."""
    is_classic = flags.get("loss_function") == "classic" and optimizer == "invariant"
    return {"invariant_steps": False} if is_classic else {}


def usual_rate(adaptive: bool | None, normalize: bool | None) -> float:
    return 0.5 if adaptive and normalize else 10.0


def new_settings(flags: Flags) -> Settings:
    loss = _loss(flags, "squared")
    given = _given_settings(_in_use(flags, "ftrl" in flags, loss))
    if ("min_prediction" in flags) != ("max_prediction" in flags):
        log.warning(
            f"predictions are kept from {given['min_prediction']:g} to "
            f"{given['max_prediction']:g}: as in VW, the bound that is not given is 0"
        )
    reach = LOG_RANGE if loss in ("logistic", "poisson") else 0.0
    defaults = _AS_VW | {"min_prediction": 0.0 - reach, "max_prediction": reach}
    if "ftrl" in flags:
        return Settings().updated(defaults | {"learning_rate": 0.5} | given)
    switches = given.get("adaptive", True), given.get("normalize", True)
    defaults |= {
        "optimizer": "invariant",
        "learning_rate": usual_rate(*switches),
        "initial_t": 0.0 if any(switches) else 1.0,
    }
    if not any(switches) and given.get("initial_t") == 0 and given.get("decay_power") != 0:
        raise UsageError("with these switches, --initial_t 0 makes every step 0; leave it out")
    return Settings().updated(defaults | given | _classic_steps(flags, "invariant"))


def _keep_stored(changes: dict[str, Any], stored: Settings, is_learning: bool) -> None:
    """Take out the changes that the stored weights cannot follow."""
    names = {setting: f"--{flag}" for flag, setting in (_SETTING_OF_FLAG | SWITCHES).items()}
    names |= {"hashing": "--hash", "optimizer": "learner"}
    learner = ("optimizer", *SWITCHES.values())
    for name in "bits", "hashing", "hash_seed", *learner:
        differs = changes.pop(name, getattr(stored, name)) != getattr(stored, name)
        if differs and (is_learning or name not in learner):
            raise UsageError(
                f"the model's {names[name]} is {getattr(stored, name)}, which cannot change; "
                "leave the flag out, or train a new model"
            )
    for name in "initial_t", "initial_weight", "min_prediction", "max_prediction":
        if changes.pop(name, getattr(stored, name)) != getattr(stored, name):
            log.warning(f"--{name} has no effect with -i: the model keeps its own")


def _add_to_stored(changes: dict[str, Any], stored: Settings) -> None:
    """As in VW, these flags add to the model's, whereas crosses replace its own."""
    for name in changes.keys() & {"ignore_groups", "keep_groups", "ignore_linear"}:
        groups = groups_in(getattr(stored, name)) + groups_in(changes[name])
        changes[name] = spell_groups(bytes(dict.fromkeys(groups)))
    if "keep_groups" in changes:
        changes["ignore_groups"] = ""
    elif stored.keep_groups and changes.pop("ignore_groups", None):
        log.warning("--ignore has no effect with a model that has --keep")
    for name, flag in ("ngrams", "ngram"), ("skips", "skips"):
        given, kept = changes.get(name, {}), dict(getattr(stored, name))
        if any(kept.get(key, kept.get(WILDCARD, size)) != size for key, size in given.items()):
            log.warning(f"--{flag} has no effect where the model has a size of its own")
        if given:
            changes[name] = kept if WILDCARD in kept else given | kept


def adapted(model: Model, flags: Flags) -> Model:
    """The stored model under the flags. What they do not name stays as it was trained."""
    stored = model.settings
    loss = _loss(flags, stored.loss)
    changes = _given_settings(_in_use(flags, stored.optimizer == "ftrl", loss))
    if stored.hashing == "native":
        model.reconfigure(changes)
        return model
    if flags.get("loss_function") == "classic":
        changes.pop("invariant_steps", None)
    _keep_stored(changes, stored, is_learning="testonly" not in flags)
    _add_to_stored(changes, stored)
    changes |= _classic_steps(flags, stored.optimizer)
    if loss != "quantile":
        changes["quantile_tau"] = None
    labels = model.state.labels.copy()
    # Where the range stops following the labels as it did, its reach so far moves to the settings.
    if loss != stored.loss or "widen_to_labels" in changes:
        if stored.widen_to_labels:
            changes["min_prediction"], changes["max_prediction"] = range_of(stored, labels)
        labels[:] = float("inf"), float("-inf")
    changed = Model(stored.updated(changes), model.space)
    changed.state = model.state._replace(labels=labels)
    return changed
