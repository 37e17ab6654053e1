"""The optimizers by name, and how settings choose and configure one."""

import dataclasses

from streamlearn.errors import UsageError
from streamlearn.learning.optimizers import adagrad, bayes, ftrl, invariant, normalized, sgd
from streamlearn.learning.optimizers.bounds import UNBOUNDED, bounds_of
from streamlearn.learning.optimizers.contract import Optimizer, Recipe
from streamlearn.settings import DECLARED, Settings, option

RECIPES: dict[str, Recipe] = {
    "bayes": bayes.RECIPE,
    "normalized": normalized.RECIPE,
    "invariant": invariant.RECIPE,
    "sgd": sgd.RECIPE,
    "adagrad": adagrad.RECIPE,
    "ftrl": ftrl.RECIPE,
}
_TUNABLE = sorted({name for r in RECIPES.values() for name in r.kind._fields if name in DECLARED})


def automatic(settings: Settings) -> str:
    if settings.loss in ("quantile", "poisson"):
        return "invariant"
    if settings.l1 or settings.l2:
        return "ftrl" if settings.loss == "logistic" else "normalized"
    return "bayes"


def resolve(settings: Settings) -> Settings:
    """Replace `auto` and defaults with what they stand for, and refuse what cannot work."""
    is_auto = settings.optimizer == "auto"
    name = automatic(settings) if is_auto else settings.optimizer
    recipe, changes = RECIPES[name], {}
    if settings.loss not in recipe.losses:
        raise UsageError(
            f"--optimizer {name} learns only {' and '.join(recipe.losses)} loss, not "
            f"{settings.loss}; leave --optimizer out, or choose another"
        )
    for setting in _TUNABLE:
        given = getattr(settings, setting)
        if setting in recipe.kind._fields:
            changes[setting] = recipe.kind._field_defaults[setting] if given is None else given
        elif given != DECLARED[setting].default:
            takers = [other for other, its in RECIPES.items() if setting in its.kind._fields]
            raise UsageError(
                f"the {name} optimizer has no {option(setting)}; leave it out, or choose "
                f"--optimizer {' or '.join(takers)}"
            )
    if settings.learning_rate == 0 and (name != "invariant" or settings.hashing == "native"):
        raise UsageError(f"at a learning rate of 0, {name} would learn nothing; give one above 0")
    if bounds_of(settings) != UNBOUNDED and "bounds" not in recipe.kind._fields:
        raise UsageError(
            f"the {name} optimizer has no bounds on its predictions; leave them out, or choose "
            "--optimizer invariant or ftrl"
        )
    if settings.loss == "quantile":
        changes["quantile_tau"] = settings.quantile_tau or 0.5
    elif settings.quantile_tau is not None:
        raise UsageError("--quantile-tau has a use only with --loss quantile; add that")
    if settings.hashing != "native":
        changes["signed"] = False
    if settings.value_scale == "auto":
        changes["value_scale"] = "log" if is_auto and settings.has_binary_labels else "linear"
    if name == "sgd" and changes["learning_rate"] * settings.l2 >= 1:
        raise UsageError("with sgd, --learning-rate times --l2 must be below 1; lower one of them")
    return dataclasses.replace(settings, optimizer=name, **changes)


def build(settings: Settings) -> Optimizer:
    """The optimizer of resolved settings."""
    kind = RECIPES[settings.optimizer].kind
    constants = {name: getattr(settings, name) for name in kind._fields if name in DECLARED}
    if "bounds" in kind._fields:
        constants["bounds"] = bounds_of(settings)
    if kind is bayes.Bayes:
        constants |= bayes.constants(settings.loss)
    if kind is normalized.Normalized:
        constants["follows_label_scale"] = settings.loss == "squared"
    return kind(**constants)
