"""streamlearn: a streaming click-through-rate learner for raw logs."""

import importlib
from typing import TYPE_CHECKING, Any

from streamlearn.errors import DataError, ModelFileError, StreamlearnError, UsageError

if TYPE_CHECKING:
    from streamlearn import batch
    from streamlearn.classifier import StreamClassifier
    from streamlearn.evaluation.metrics import Metrics
    from streamlearn.hasher import FeatureHasher
    from streamlearn.learner import Learner, load
    from streamlearn.merging import merge
    from streamlearn.replaying.replay import replay
    from streamlearn.sketches.count_min import CountMin
    from streamlearn.sketches.minhash import BBitMinHash

__version__ = "0.1.0"
__all__ = [
    "BBitMinHash",
    "CountMin",
    "DataError",
    "FeatureHasher",
    "Learner",
    "Metrics",
    "ModelFileError",
    "StreamClassifier",
    "StreamlearnError",
    "UsageError",
    "batch",
    "load",
    "merge",
    "replay",
]

# These import Numba, so they are loaded on first use and `--help` stays quick.
_MODULE_OF = {
    "BBitMinHash": "sketches.minhash",
    "CountMin": "sketches.count_min",
    "FeatureHasher": "hasher",
    "Learner": "learner",
    "Metrics": "evaluation.metrics",
    "StreamClassifier": "classifier",
    "load": "learner",
    "merge": "merging",
    "replay": "replaying.replay",
}


def __getattr__(name: str) -> Any:
    if name == "batch":
        return importlib.import_module("streamlearn.batch")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'streamlearn' has no attribute '{name}'")
    return getattr(importlib.import_module(f"streamlearn.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
