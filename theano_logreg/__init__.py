"""Logistic regression as a symbolic graph: write the cost, and everything else is derived."""

import lazy_loader

# The public names are listed in __init__.pyi, which editors read too. Each is imported on first
# use, so that nobody waits for a library that they do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
