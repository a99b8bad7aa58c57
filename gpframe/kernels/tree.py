"""A kernel as a tree of parts, and the names by which those are found."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from gpframe.foundation.linalg import Array
from gpframe.kernels.base import Covariance
from gpframe.parameters.layout import Slot


class Tree(Covariance):
    """Its leaves are elementary kernels, and its branches are their sums and products."""

    name: str | None = None

    def named(self, name: str) -> Self:
        """The same kernel under a name, by which its parameters and its part are known."""
        return self.replace(name=as_name(name))

    def find(self, name: str) -> Any:
        """The elementary kernel whose parameters go by this name, such as "Categorical"."""
        found = dict(zip(self._leaf_labels(), (leaf for leaf, _ in self.leaves()), strict=True))
        if name not in found:
            raise ValueError(f"name must be one of {', '.join(map(repr, found))}: got {name!r}.")
        return found[name]

    def part(self, name: str) -> Any:
        """The term of a sum that has this name, or that has a factor of this name."""
        terms = list(self.terms())
        found = [term for term in terms if name in term.labels()]
        found = [term for term in found if name == term.labels()[0]] or found
        if len(found) > 1:
            raise ValueError(f"Several parts are named {name!r}. Give each its own name.")
        if not found:
            names = ", ".join(repr(label) for term in terms for label in term.labels()[:1])
            raise ValueError(f"part must be one of {names or 'the named terms'}: got {name!r}.")
        return found[0]

    def terms(self) -> Iterator[Any]:
        yield self

    @abstractmethod
    def labels(self) -> list[str]:
        """The names that pick this kernel out as a part."""

    def _leaf_labels(self) -> list[str]:
        leaves = list(self.leaves())
        labels = [leaf.name or group + type(leaf).__name__ for leaf, group in leaves]
        repeats, seen = Counter(labels), Counter[str]()
        for index, ((leaf, _), label) in enumerate(zip(leaves, labels, strict=True)):
            if repeats[label] > 1:
                if leaf.name:
                    raise ValueError(f"Two kernels are named {label!r}. Give each its own name.")
                seen[label] += 1
                labels[index] = f"{label}_{seen[label]}"
        return labels

    def leaves(self, group: str = "") -> Iterator[tuple[Any, str]]:
        """The elementary kernels, each with the name of the sum or product that it lies in."""
        yield self, group

    def with_own_values(self, values: Array) -> Array:
        """A copy of the model's `values`, with this kernel's learned parameters written in."""
        values = values.copy()
        for leaf, _ in self.leaves():
            for name, slot in leaf.free.items():
                values[slot] = getattr(leaf, name)
        return values

    def free_slots(self) -> list[Slot]:
        """Once it is resolved, where its unknown parameters lie among the model's values."""
        return [slot for leaf, _ in self.leaves() for slot in leaf.free.values()]


def as_name(name: Any) -> str | None:
    if name is not None and (not isinstance(name, str) or not name or "/" in name):
        raise ValueError(f"name must be text, without a slash: got {name!r}.")
    return name
