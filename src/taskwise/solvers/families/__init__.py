"""How an outcome scatters about its linear predictor η.

One file holds each family. Any subclass of ``Family`` in this package is in ``FAMILIES``.
"""

import pkgutil
from importlib import import_module

from .family import Family
from .gaussian import Gaussian

__all__ = ["FAMILIES", "Family", "Gaussian"]

FAMILIES: dict[str, Family] = {
    family.name: family
    for module in pkgutil.iter_modules(__path__)
    for kind in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(kind, type) and Family in kind.__mro__[1:]
    for family in [kind()]
}
