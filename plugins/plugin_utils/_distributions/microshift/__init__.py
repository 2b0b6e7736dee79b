"""MicroShift."""

from .flavor import MicroShift

FLAVORS = (MicroShift,)
