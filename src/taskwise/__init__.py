"""Prediction problems that come in families, learned together.

The public names are listed in ``__init__.pyi`` and loaded on first use, so importing the package
costs next to nothing.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":  # reading a package's metadata is slow too
        from importlib.metadata import version

        return version("taskwise")
    return _load(name)
