"""Run a peer that the yardstick lacks on one case, and print a JSON line as the yardstick's own script does.

Usage: python more_peers.py PEER CASE_FOLDER YARDSTICK_FOLDER

It runs in the peers' environment, so it imports nothing of ours. NiftyReg and plastimatch must be on the PATH, and
their times include reading the files.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

ROLES = ("fixed", "moving")
MOST_BYTES = 16 * 2**30  # a peer that wants more fails, and leaves the machine running
RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def run(scratch, *command):
    return timed(lambda: subprocess.run(command, cwd=scratch, check=True, capture_output=True))[1]


def is_unaligned(case):
    """The yardstick tells its own peers too when the headers do not align the scans."""
    return "console" in case.name


def field_on(like, vectors_mm):
    field = sitk.GetImageFromArray(vectors_mm.astype(np.float64), isVector=True)
    field.CopyInformation(like)
    return sitk.DisplacementFieldTransform(field)


def niftyreg_rigid(case, scratch):
    """reg_aladin's defaults."""
    scans = ["-ref", case / "fixed.nii", "-flo", case / "moving.nii", "-res", "warped.nii"]
    seconds = run(scratch, "reg_aladin", *scans, "-rigOnly", "-aff", "m.txt", *["-nac"][is_unaligned(case) :])
    matrix = RAS_TO_LPS @ np.loadtxt(scratch / "m.txt") @ RAS_TO_LPS
    return sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3]), seconds


def niftyreg_lung(case, scratch):
    """reg_f3d's defaults."""
    fixed = case / "fixed.nii"
    seconds = run(scratch, "reg_f3d", "-ref", fixed, "-flo", case / "moving.nii", "-res", "warped.nii", "-cpp", "c.nii")
    run(scratch, "reg_transform", "-ref", fixed, "-disp", "c.nii", "field.nii")
    ras_mm = sitk.GetArrayFromImage(sitk.ReadImage(scratch / "field.nii"))
    return field_on(sitk.ReadImage(fixed), ras_mm * RAS_TO_LPS.diagonal()[:3]), seconds


def plastimatch(case, scratch, out, stages):
    lines = ["[GLOBAL]", *(f"{role}={case / role}.nii" for role in ROLES), f"xform_out={out}"]
    for stage in stages:
        lines += ["[STAGE]", *(f"{key}={value}" for key, value in stage.items())]
    (scratch / "commands.txt").write_text("\n".join(lines) + "\n")
    return run(scratch, "plastimatch", "register", "commands.txt")


def plastimatch_rigid(case, scratch):
    """Its guidebook's rigid example with mutual information, and a finer stage."""
    stages = [{"xform": "rigid", "optim": "versor", "metric": "mi", "max_its": 30, "res": "4 4 2"}, {"res": "2 2 1"}]
    seconds = plastimatch(case, scratch, "rigid.tfm", [{"xform": "align_center"}] * is_unaligned(case) + stages)
    return sitk.ReadTransform(str(scratch / "rigid.tfm")), seconds


def plastimatch_lung(case, scratch):
    """Its guidebook's three B-spline stages, but with knots that end 20 mm apart, its default, and not 60."""
    first = {"xform": "bspline", "impl": "plastimatch", "max_its": 30, "regularization_lambda": 0.005}
    levels = {80: "4 4 2", 40: "2 2 1", 20: "1 1 1"}
    stages = [first | {"grid_spac": f"{mm} {mm} {mm}", "res": shrink} for mm, shrink in levels.items()]
    seconds = plastimatch(case, scratch, "spline.txt", stages)
    run(scratch, "plastimatch", "xf-convert", "--input=spline.txt", "--output=field.mha", "--output-type=vf")
    return sitk.DisplacementFieldTransform(sitk.ReadImage(scratch / "field.mha", sitk.sitkVectorFloat64)), seconds


def lungs_in(hu):
    """The air inside the body, with its vessels."""
    inside = np.stack([ndimage.binary_fill_holes(plane > -400) for plane in hu]) & (hu <= -400)
    labels, _ = ndimage.label(inside)
    sizes = np.bincount(labels[inside])
    return ndimage.binary_closing((sizes > sizes.max() / 4)[labels], iterations=3)


def convexadam_lung(case, scratch):
    """Its authors' entry for Learn2Reg's lungs, which had lung masks and voxels of about 1.5 mm."""
    import nibabel
    from convexAdam.convex_adam_MIND import convex_adam_pt

    voxel_mm, scans = 1.5, [sitk.ReadImage(case / f"{role}.nii", sitk.sitkFloat32) for role in ROLES]
    # Learn2Reg's scans were cut to the lungs, and a whole scan needs tens of gigabytes.
    first, lungs = scans[0], np.argwhere(lungs_in(sitk.GetArrayFromImage(scans[0])))[:, ::-1]
    margin = 25 / np.array(first.GetSpacing())
    low, high = np.maximum(lungs.min(0) - margin, 0), np.minimum(lungs.max(0) + margin, first.GetSize())
    size = (4 * ((high - low) * first.GetSpacing() / voxel_mm // 4)).astype(int).tolist()
    origin_mm = first.TransformContinuousIndexToPhysicalPoint(low.tolist())
    place = size, sitk.Transform(), sitk.sitkLinear, origin_mm, [voxel_mm] * 3, first.GetDirection(), -1000
    scans = [sitk.Resample(scan, *place) for scan in scans]
    settings = {"grid_sp": 4, "disp_hw": 6, "lambda_weight": 0.65, "selected_niter": 50, "selected_smooth": 3}
    for role, scan in zip(ROLES, scans, strict=True):
        settings[f"path_{role}_mask"] = path = scratch / f"{role}.nii"
        nibabel.save(nibabel.Nifti1Image(lungs_in(sitk.GetArrayFromImage(scan)).astype(np.uint8), np.eye(4)), path)
    voxels_kji, seconds = timed(lambda: convex_adam_pt(*scans, use_mask=True, **settings))
    return field_on(scans[0], voxel_mm * voxels_kji[..., ::-1] @ np.reshape(first.GetDirection(), (3, 3)).T), seconds


def fireants_scans(case):
    from fireants.io import BatchedImages, Image

    return [BatchedImages([Image.load_file(str(case / f"{role}.nii"), device="cpu")]) for role in ROLES]


def fireants_rigid(case, scratch):
    """Its manual's rigid example."""
    from fireants.registration.rigid import RigidRegistration

    settings = {"optimizer_lr": 3e-4, "cc_kernel_size": 5, "init_translation": "cof" if is_unaligned(case) else None}
    method = RigidRegistration([4, 2, 1], [200, 100, 50], *fireants_scans(case), progress_bar=False, **settings)
    seconds = timed(method.optimize)[1]
    matrix = method.get_rigid_matrix()[0].detach().double().numpy()
    return sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3]), seconds


def fireants_lung(case, scratch):
    """Its manual's lung example, without the affine stage, since breathing phases are aligned."""
    from fireants.registration.greedy import GreedyRegistration

    settings = {"optimizer_lr": 0.25, "cc_kernel_size": 5, "smooth_grad_sigma": 6, "smooth_warp_sigma": 0.4}
    settings |= {"max_tolerance_iters": 1000, "progress_bar": False}
    method = GreedyRegistration([6, 4, 2, 1], [200, 150, 75, 25], *fireants_scans(case), **settings)
    seconds = timed(method.optimize)[1]
    method.save_as_ants_transforms([str(scratch / "field.nii.gz")])
    return sitk.DisplacementFieldTransform(sitk.ReadImage(scratch / "field.nii.gz", sitk.sitkVectorFloat64)), seconds


PEERS = {
    peer.__name__: peer
    for peer in (
        *(niftyreg_rigid, plastimatch_rigid, fireants_rigid),
        *(niftyreg_lung, plastimatch_lung, convexadam_lung, fireants_lung),
    )
}

if __name__ == "__main__":
    name, folder, yardstick = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    sys.path.append(yardstick)
    from score import score

    with tempfile.TemporaryDirectory() as scratch_name:
        transform, took_s = PEERS[name](Path(folder), Path(scratch_name))
    print(json.dumps({"seconds": took_s, **score(Path(folder), transform)}))
