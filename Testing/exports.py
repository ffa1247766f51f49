"""Made DICOM exports. They are written from the standard, with nothing of the product's own writers."""

import copy
import shutil

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage

STUDY, FRAME = "1.2.3.1", "1.2.3.2"
CBCT = {"Manufacturer": "Varian Medical Systems", "ManufacturerModelName": "Patient Verification"}
COSINES = {"HFS": (1, 1), "HFP": (-1, -1), "FFS": (-1, 1), "FFP": (1, -1)}


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {', '.join(programs)}")


def item(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def ds(values):
    return [f"{value:.9g}" for value in np.ravel(values)]


def new(sop_class, modality, **tags):
    common = {
        "PatientName": "SECRET^",
        "PatientID": "SECRET-1",
        "StudyInstanceUID": STUDY,
        "FrameOfReferenceUID": FRAME,
    }
    common |= {"SOPInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid(), "StudyID": "1"}
    common |= {"StudyDate": "20260101", "StudyTime": "090000", "PatientBirthDate": "19600101", "PatientSex": "O"}
    dataset = item(SOPClassUID=sop_class, Modality=modality, **common | {"AccessionNumber": ""} | tags)
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def images_at(planes, positions_mm, grid, varied=True, **tags):
    """A dataset for each plane. If `varied`, the numbers are shuffled and each slice has a rescale of its own."""
    tags = {"SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 7, "PatientPosition": "HFS"} | tags
    numbers = np.random.default_rng(0).permutation(len(planes)) if varied else np.arange(len(planes))
    images = []
    for k, plane in enumerate(planes):
        one = new(uid.CTImageStorage, "CT", ImageType=["ORIGINAL", "PRIMARY", "AXIAL"], SliceThickness=9)
        one.update({"InstanceNumber": int(numbers[k]) + 1, **tags})
        one.ImagePositionPatient = ds(np.round(positions_mm[k], 4))
        one.ImageOrientationPatient = ds(grid.direction.T[:2])
        one.PixelSpacing = ds(grid.spacing_mm[1::-1])
        one.RescaleSlope, one.RescaleIntercept = (1 / (1 + k % 2), -2000 - k) if varied else (1, -2000)
        stored = (plane - float(one.RescaleIntercept)) / float(one.RescaleSlope)
        one.set_pixel_data(stored.round().astype(np.uint16), "MONOCHROME2", 16)
        images.append(one)
    return images


def images_of_volume(volume, varied=True, **tags):
    positions_mm = [volume.grid.index_to_lps((0, 0, k)) for k in range(volume.grid.size[2])]
    return images_at(volume.voxels, positions_mm, volume.grid, varied, **tags)


def write_images(images, folder):
    return [save(one, folder / f"IM{one.InstanceNumber}") for one in images]


def write_series(volume, folder, varied=True, **tags):
    return write_images(images_of_volume(volume, varied, **tags), folder)


def scanned(volume, grid, positions_mm, order=3):
    """The planes that a scanner would see, with the grid's rows and columns from each position."""
    points_mm = grid.points_mm()[0] - grid.origin_mm + np.reshape(positions_mm, (-1, 1, 1, 3))
    indices = np.moveaxis(volume.grid.lps_to_index(points_mm), -1, 0)[::-1]
    return ndimage.map_coordinates(volume.voxels.astype(float), indices, order=order, mode="nearest").clip(-1500)


def enhanced(images, percents=()):
    """One Enhanced CT file, its frames in reverse."""
    whole, first = copy.deepcopy(images[0]), images[0]
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        del whole[keyword]
    whole.SOPClassUID = uid.EnhancedCTImageStorage
    whole.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing)],
        )
    ]
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                item(RescaleSlope=one.RescaleSlope, RescaleIntercept=one.RescaleIntercept)
            ],
        )
        for one in images
    ]
    for frame, percent in zip(frames, percents, strict=False):
        frame.RespiratorySynchronizationSequence = [item(NominalPercentageOfRespiratoryPhase=float(percent))]
    whole.PerFrameFunctionalGroupsSequence = frames[::-1]
    whole.set_pixel_data(np.stack([one.pixel_array for one in images[::-1]]), "MONOCHROME2", 16)
    return whole


def refer(dataset):
    return item(ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID=dataset.SOPInstanceUID)


def circle(centre_mm, radius_mm, corners=90):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return centre_mm + radius_mm * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def ball(centre_mm, radius_mm, heights_mm):
    """Its axial contours."""
    squares = radius_mm**2 - (np.asarray(heights_mm) - centre_mm[2]) ** 2
    return [circle([*centre_mm[:2], z], s**0.5) for z, s in zip(heights_mm, squares, strict=True) if s > 0.01]


def heights_of(images):
    return sorted(float(one.ImagePositionPatient[2]) for one in images)


def structure_set(images, rois, kinds=None):
    """`rois` has a list of (n, 3) contours for each name. A contour of one point is a point."""
    first, frame = images[0], images[0].FrameOfReferenceUID
    dataset = new(uid.RTStructureSetStorage, "RTSTRUCT", FrameOfReferenceUID=frame, StructureSetLabel="RS")
    series = item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=list(map(refer, images)))
    study = item(RTReferencedSeriesSequence=[series])
    dataset.ReferencedFrameOfReferenceSequence = [item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])]
    numbers = {name: 3 * n + 2 for n, name in enumerate(rois)}
    dataset.StructureSetROISequence = [
        item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=frame) for name, n in numbers.items()
    ]

    def contour(points_mm):
        kind = "POINT" if len(points_mm) == 1 else "CLOSED_PLANAR"
        return item(
            ContourGeometricType=kind, NumberOfContourPoints=len(points_mm), ContourData=ds(np.round(points_mm, 3))
        )

    dataset.ROIContourSequence = [
        item(
            ReferencedROINumber=numbers[name],
            ROIDisplayColor=[0, 200, 90],
            ContourSequence=list(map(contour, rois[name])),
        )
        for name in reversed(rois)
    ]
    dataset.RTROIObservationsSequence = [
        item(ReferencedROINumber=n, RTROIInterpretedType=(kinds or {}).get(name, "ORGAN"))
        for name, n in numbers.items()
    ]
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def plan(structures, isocentre_mm, position="HFS", fractions=5):
    return new(
        uid.RTPlanStorage,
        "RTPLAN",
        FrameOfReferenceUID=structures.FrameOfReferenceUID,
        RTPlanLabel="Plan A",
        ReferencedStructureSetSequence=[refer(structures)],
        PatientSetupSequence=[item(PatientPosition=position)],
        FractionGroupSequence=[item(NumberOfFractionsPlanned=fractions)],
        BeamSequence=[item(ControlPointSequence=[item(IsocenterPosition=ds(isocentre_mm))]) for _ in range(2)],
    )


def dose(of_plan, grid, gray_at, offsets_mm=None, **tags):
    """`gray_at` takes (..., 3) points."""
    offsets_mm = grid.spacing_mm[2] * np.arange(grid.size[2]) if offsets_mm is None else np.array(offsets_mm)
    normal = np.cross(*grid.direction.T[:2])
    values = gray_at(grid.points_mm()[0] + (offsets_mm - offsets_mm[0])[:, None, None, None] * normal)
    dataset = new(uid.RTDoseStorage, "RTDOSE", FrameOfReferenceUID=of_plan.FrameOfReferenceUID, DoseGridScaling=0.002)
    dataset.update({"DoseUnits": "GY", "DoseType": "PHYSICAL", "DoseSummationType": "PLAN", **tags})
    dataset.ReferencedRTPlanSequence = dataset.get("ReferencedRTPlanSequence") or [refer(of_plan)]
    dataset.ImagePositionPatient, dataset.ImageOrientationPatient = ds(grid.origin_mm), ds(grid.direction.T[:2])
    dataset.PixelSpacing, dataset.GridFrameOffsetVector = ds(grid.spacing_mm[1::-1]), ds(offsets_mm)
    dataset.set_pixel_data((values / 0.002).round().astype(np.uint16), "MONOCHROME2", 16)
    return dataset


def matrix_item(matrix):
    return item(FrameOfReferenceTransformationMatrixType="RIGID", FrameOfReferenceTransformationMatrix=ds(matrix))


def rigid_reg(registered, other, other_to_registered, **tags):
    """The other scan's item comes first. `other_to_registered` is a list of matrices."""
    items = [
        item(
            FrameOfReferenceUID=images[0].FrameOfReferenceUID,
            ReferencedImageSequence=list(map(refer, images)),
            MatrixRegistrationSequence=[item(MatrixSequence=list(map(matrix_item, matrices)))],
        )
        for images, matrices in ((other, other_to_registered), (registered, [np.eye(4)]))
    ]
    tags = {"FrameOfReferenceUID": registered[0].FrameOfReferenceUID, "ContentLabel": "ONLINEMATCH_1"} | tags
    return new(uid.SpatialRegistrationStorage, "REG", RegistrationSequence=items, **tags)


def head_export(pair, folder, isocentre_mm=(0, -15, 10), position="HFS"):
    """A planning CT with its structures, plan and dose, and a CBCT in a frame of its own. Returns their images."""
    ct = images_of_volume(pair.fixed, False, SeriesNumber=2, SeriesDescription="Neck 2mm", PatientPosition=position)
    cbct = images_of_volume(
        pair.moving, False, SeriesNumber=3, FrameOfReferenceUID="1.2.3.3", PatientPosition=position, **CBCT
    )
    write_images(ct, folder / "a"), write_images(cbct, folder / "b" / "c")
    heights_mm = heights_of(ct)
    rois = {"PTV": ball((20, -30, 10), 18, heights_mm), "Cord": ball((0, 8, -60), 10, heights_mm)}
    structures = structure_set(ct, rois, {"PTV": "PTV"})
    planned = plan(structures, isocentre_mm, position)
    grid = type(pair.fixed.grid).centred((40, 44, 36), (3, 2.5, 3.5), (10, -20, 0))
    for number, dataset in enumerate((structures, planned, dose(planned, grid, sloping_gray))):
        save(dataset, folder / f"{number}.dcm")
    return ct, cbct


def sloping_gray(points_mm):
    return 50 + points_mm @ [0.1, -0.05, 0.2]


def isocentre_marks(images, acquisition_mm):
    """Varian's three points, each somewhere else."""
    places = {"INITLASERISO": (9, 0, 0), "ACQ_ISOCENTER": (0, 0, 0), "INITMATCHISO": (0, -7, 4)}
    return structure_set(
        images,
        {kind.title(): [[np.add(acquisition_mm, by)]] for kind, by in places.items()},
        {k.title(): k for k in places},
    )
