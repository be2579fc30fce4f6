"""The kind of class in which arrays and settings are passed around."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A frozen dataclass that equals only itself, since `==` on arrays has no one truth value."""
    return dataclass(frozen=True, eq=False)(cls)
