"""Prediction problems that come in families, learned together.

The public names are listed in ``__init__.pyi`` and loaded on first use, so importing the package
costs next to nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
