"""Telling which kind of data set a path is."""

from pathlib import Path

from DLRegistrationLib import InputError

from .cases import Case
from .dirlab import dirlab_cases
from .learn2reg import learn2reg_cases
from .manifest import manifest_cases


def read_cases(path: Path) -> tuple[str, list[Case]]:
    """What to call the data set on a model's card, and its cases."""
    if not path.is_dir():
        return "a manifest", manifest_cases(path)
    if (path / "manifest.csv").exists():
        return read_cases(path / "manifest.csv")
    if description := next(path.glob("*dataset.json"), None):
        return "Learn2Reg", learn2reg_cases(description)
    if cases := dirlab_cases(path):
        return "DIR-Lab (Castillo et al., Phys. Med. Biol. 54, 2009)", cases
    raise InputError(f"{path} holds no manifest.csv, no Learn2Reg dataset.json and none of DIR-Lab's 4DCT cases.")
