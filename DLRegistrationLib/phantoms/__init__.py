"""Pairs of made scans whose true transform is known, for the demo and the tests."""

from .chest import chest_pair
from .head import head_pair
from .scanning import PhantomPair

__all__ = ["PhantomPair", "chest_pair", "head_pair"]
