"""The public result of a registration, and its folder."""

from .registration import Registration

__all__ = ["Registration"]
