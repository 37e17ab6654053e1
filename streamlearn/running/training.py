"""Which kind of run the settings for training call for."""

from streamlearn.errors import UsageError
from streamlearn.learning.model import Model
from streamlearn.readers.schema import Purpose, Schema
from streamlearn.running.run import Run
from streamlearn.settings import DECLARED, Settings, option


def cache_options(settings: Settings) -> list[str]:
    """Those given of the options that send the rows through a row cache."""
    names = "passes", "cache", "shuffle"
    return [option(name) for name in names if getattr(settings, name) != DECLARED[name].default]


def run_for(model: Model, schema: Schema) -> Run:
    """When it ends, in whatever way, the model to keep is the run's: it may be another object."""
    if schema.purpose is not Purpose.TRAIN:
        return Run(model, schema)
    settings = model.settings
    for name in "holdout_period", "patience":
        if settings.passes == 1 and getattr(settings, name) != DECLARED[name].default:
            raise UsageError(f"{option(name)} has a use only with --passes; add that")
    if settings.holdout_period == 1:
        raise UsageError("--holdout-period 1 would leave no row to learn; 0 holds none out")
    if not settings.holdout_period and settings.patience != DECLARED["patience"].default:
        raise UsageError("--patience needs a holdout; leave it out, or raise --holdout-period")
    if not cache_options(settings):
        return Run(model, schema)
    from streamlearn.running.passes import Passes

    return Passes(model, schema)
