"""The base of every value that users build: kernels, likelihoods, priors, models."""

import inspect
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        """An attribute computed on first use.

        Python 3.11's `cached_property` takes one lock for all the instances of a class, so threads
        would factor their matrices one at a time.
        """

        def __init__(self, compute: Any) -> None:
            self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.compute(instance)
            return value


__all__ = ["Immutable", "lazy"]


class Immutable:
    """An attribute is set once. The repr and equality follow the constructor's arguments."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            raise AttributeError(
                f"{type(self).__name__} cannot be changed: build a new one with another {name}."
            )
        super().__setattr__(name, value)

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed, and no checks made."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **changes)
        return copy

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments that differ from their defaults."""
        return {
            name: value
            for name, default in _defaults(type(self)).items()  # type: ignore[arg-type]
            if (value := self.__dict__.get(name, default)) is not default
            and (isinstance(value, np.ndarray) or value != default)
        }

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={_show(value)}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({arguments})"

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        return hash(type(self))


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {name: one.default for name, one in inspect.signature(kind).parameters.items()}


def _show(value: Any) -> str:
    if isinstance(value, tuple | np.ndarray):
        return f"[{', '.join(map(_show, value))}]"
    return f"{value:.6g}" if type(value) in (float, np.float64) else repr(value)
