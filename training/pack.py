"""Prepare scans for the training loop. For the public scans: python -m training.pack"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from DLRegistrationLib import InputError, read_volume
from DLRegistrationLib.catalogue import find_model
from DLRegistrationLib.geometry import Rigid, Volume
from DLRegistrationLib.networks.loading import shared_network
from DLRegistrationLib.networks.voting import VotingSwinNet
from DLRegistrationLib.registration.preprocessing import prepare, shrink
from DLRegistrationLib.registration.rigid_network import NetworkViews

from .alignment import Elastic, header_start, labels_on, pulled
from .cache import CACHE, Entry, stored, write_cache
from .data import public
from .data.cases import Case, Scans

_CPU = torch.device("cpu")


def pack_public(data: Path = public.DATA, cache: Path = CACHE) -> None:
    entries = []
    for site in ("head-neck", "chest"):
        for split in ("train", "validation"):
            for path in public.scan_paths(data, site, held_back=split != "train").values():
                scan = read_volume(path)
                density = prepare(scan, _CPU).base
                if site == "chest":
                    entries.append(Entry(split, stored(density)))
                    continue
                density, labels = shrink(density, 3), public.labels_of(path, scan)
                labels = labels and labels_on(labels, density.grid, Rigid())
                entries.append(Entry(split, stored(density), public.skull_base_mm(path), labels))
    if not entries:
        raise InputError(f"There are no public scans in {data}. Give your own with --data.")
    write_cache(entries, public.CREDITS, cache)
    print(f"{len(entries)} patients, {cache.stat().st_size / 1e6:.1f} MB: {cache}")


def pack_cases(source: str, cases: list[Case], kind: str, voxel_mm: float | None, cache: Path) -> None:
    """Test patients are never read. `voxel_mm` is the finest that the network sees; None is each scan's pixel."""
    entries = []
    for case in (case for case in cases if case.split != "test"):
        print(f"Preparing {case.name} ({case.split})", flush=True)
        try:
            entries.append(entry_of(case.read(), case.split, kind, voxel_mm))
        except InputError as error:
            raise InputError(f"{case.name.capitalize()} cannot be used. {error}") from error
    patients = len({case.patient for case in cases if case.split == "train"})
    write_cache(entries, {kind: f"{patients} patients from {source}"}, cache)


@torch.inference_mode()
def entry_of(scans: Scans, split: str, kind: str, voxel_mm: float | None) -> Entry:
    fixed = prepare(scans.fixed, _CPU)
    voxel_mm = voxel_mm or float(fixed.volume.grid.spacing_mm[0])
    moving = prepare(scans.moving, _CPU) if scans.moving else fixed
    start, ours = header_start(fixed, moving) if scans.moving else Rigid(), fixed.at(voxel_mm)
    entry = Entry(split, stored(ours))
    if kind == "rigid":
        network = shared_network(find_model("head-neck"), _CPU)
        assert isinstance(network, VotingSwinNet)
        base = NetworkViews(network, fixed, fixed).survey(Rigid())[1]
        if base is None:
            raise InputError("No head was found in its fixed scan.")
        labels = scans.fixed_labels and labels_on(scans.fixed_labels, ours.grid, Rigid())
        if labels and not labels.voxels.any():
            raise InputError("Its labels have none of the values 1 to 5 within the fixed scan.")
        centre_mm = NetworkViews(network, fixed, moving).middle(start).centre_mm
        entry = replace(entry, skull_base_mm=base.point_mm, fixed_labels=labels, centre_mm=centre_mm)
    if scans.moving is None:
        return entry

    def placed(volume: Volume) -> Volume:
        return Volume(volume.voxels, start.inverse().carry(volume.grid))

    theirs, elastic = moving.at(voxel_mm), Elastic.of(scans.fixed, scans.moving, kind)
    entry = replace(
        entry, moving=placed(stored(theirs)), twin=stored(pulled(theirs, ours.grid, elastic.fixed_to_moving))
    )
    if entry.fixed_labels and scans.moving_labels:
        entry = replace(entry, moving_labels=placed(labels_on(scans.moving_labels, theirs.grid, Rigid())))
    elif entry.fixed_labels:
        entry = replace(entry, moving_labels=placed(elastic.labels_on_moving(entry.fixed_labels, theirs.grid)))
    pairs = [
        [each.fixed_mm, start.inverse()(each.moving_mm)] for each in (scans.landmarks, scans.dense_landmarks) if each
    ]
    return replace(entry, landmarks_mm=np.concatenate(pairs, 1) if pairs else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=public.DATA)
    parser.add_argument("--cache", type=Path, default=CACHE)
    pack_public(**vars(parser.parse_args()))
