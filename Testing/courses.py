"""The head phantom on a treatment couch, and a made course of its CBCTs."""

import numpy as np
from scipy.spatial.transform import Rotation

from DLRegistrationLib.geometry import Grid, Rigid
from DLRegistrationLib.phantoms import head_pair
from Testing import exports

ISOCENTRE_MM = np.array([8.0, -22, 5])  # the plan's, in the CT
MACHINE_MM = np.array([40.0, 150, -70])  # the machine's, in each CBCT
CT_GRID = Grid.centred((120, 130, 100), (2.1, 2.1, 2.6), (0, -10, -10))
CBCT_GRID = Grid.centred((112, 112, 76), (2.2, 2.2, 2.4), MACHINE_MM + np.array([-6, 5, -15]))
# Where the room's right, gantry and ceiling are for the patient, who has L, P and S as the axes.
LEFT, BACK, HEAD = np.eye(3)
ROOM = {
    "HFS": (LEFT, HEAD, -BACK),
    "HFP": (-LEFT, HEAD, BACK),
    "FFS": (-LEFT, -HEAD, -BACK),
    "FFP": (LEFT, -HEAD, BACK),
}


def couch_move(shift, position):
    """What moving the couch does to points of the CBCT: the shift, and then roll, pitch and yaw about the isocentre."""
    right, gantry, up = ROOM[position]
    yaw, pitch, roll = (
        Rotation.from_rotvec(axis * angle, True) for axis, angle in zip((up, right, gantry), shift[3:], strict=True)
    )
    turn = (yaw * pitch * roll).as_matrix()
    return Rigid(turn, MACHINE_MM + turn @ (np.transpose(ROOM[position]) @ shift[:3] - MACHINE_MM))


def needing(shift, position="HFS"):
    """The CT-to-CBCT transform of a patient whom this couch move would put right."""
    return couch_move(shift, position).inverse().after(Rigid(translation_mm=MACHINE_MM - ISOCENTRE_MM))


def scanned(ct_to_cbct, **options):
    return head_pair(ct_to_cbct, CT_GRID, CBCT_GRID, **options)


def write_plan(ct, folder, position="HFS"):
    images = exports.images_of_volume(ct, False, SeriesNumber=2, SeriesDescription="Plan CT", PatientPosition=position)
    heights_mm = exports.heights_of(images)
    cord = [exports.circle((0, 8, z), 5) for z in heights_mm if -85 < z < -10]
    drawn = exports.structure_set(
        images, {"PTV 70": exports.ball((15, -30, 10), 18, heights_mm), "SpinalCord": cord}, {"PTV 70": "PTV"}
    )
    plan = exports.plan(drawn, ISOCENTRE_MM, position)
    exports.write_images(images, folder / "ct")
    dose = exports.dose(plan, Grid.centred((40, 44, 50), 3, (10, -15, -20)), exports.sloping_gray)
    for dataset in (drawn, plan, dose):
        exports.save(dataset, folder / dataset.Modality)
    return images


def write_cbct(cbct, folder, frame="1.2.3.9", **tags):
    images = exports.images_of_volume(cbct, False, **{"FrameOfReferenceUID": frame, **exports.CBCT, **tags})
    exports.write_images(images, folder)
    exports.save(exports.isocentre_marks(images, MACHINE_MM), folder / "marks")
    return images


COURSE = {  # when, and the right couch move
    "20260202 0900": (2, -1, 3, 1, 0, -1),
    "20260202 0908": (0.3, 0, -0.4, 0, 0, 0),
    "20260203 1400": (4, 1, 1, 0, 1.5, 0),
    "20260204 0810": (3, -3, 2, -1, 0, 1),
    "20260204 1530": (1, -1, 4, 0, -0.5, 0),
}
ONLINE_ERROR = np.array([0, 1.0, 0, 0, 0, 0])


def write_course(folder):
    """Series numbers and folders run against the dates. Each set-up scan has an online match that is a little off."""
    ct = write_plan(scanned(Rigid()).fixed, folder)
    for number, (when, shift) in enumerate(COURSE.items()):
        tags = {"AcquisitionDate": when[:8], "AcquisitionTime": when[9:], "SeriesNumber": 20 - number}
        cbct = write_cbct(scanned(needing(shift)).moving, folder / f"cbct{9 - number}", f"1.2.3.9.{number}", **tags)
        if number != 1:
            online = needing(shift + ONLINE_ERROR).inverse().matrix
            exports.save(exports.rigid_reg(ct, cbct, [online]), folder / f"reg{number}")
            exports.save(exports.rigid_reg(ct, cbct, [np.eye(4)], ContentLabel="REVIEW"), folder / f"review{number}")
    return folder
