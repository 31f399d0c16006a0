"""Showing results: a page to send to a colleague, and tables for a notebook or terminal."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
