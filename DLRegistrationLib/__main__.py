"""python -m DLRegistrationLib is the same as dlreg."""

from .cli import run

run()
