"""scikit-learn's protocol for parameters, so that its `clone` and searches take the hashers."""

from typing import Any, Self


class Parameters:
    _parameters: dict[str, Any]  # the constructor's arguments, as they were given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._parameters)

    def set_params(self, **changes: Any) -> Self:
        self.__dict__ = type(self)(**(self._parameters | changes)).__dict__
        return self
