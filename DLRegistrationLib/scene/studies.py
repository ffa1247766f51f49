"""Filing a volume under its patient and study, where Slicer's DICOM browser would."""

import slicer

from ..io.records import Identity
from .nodes import Node, file_under
from .scans import IDENTITY


def file_in_study(node: Node, identity: Identity) -> None:
    node.SetAttribute(IDENTITY, identity.to_json())
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    parent = hierarchy.GetSceneItemID()
    for create, key, name in (
        (hierarchy.CreateSubjectItem, identity["PatientID"], f"{identity['PatientName']} ({identity['PatientID']})"),
        (
            hierarchy.CreateStudyItem,
            identity["StudyInstanceUID"],
            f"{identity['StudyDescription']} ({identity['StudyDate']})",
        ),
    ):
        if key:
            item = hierarchy.GetItemByUID("DICOM", key) or create(parent, name.strip())
            hierarchy.SetItemUID(item, "DICOM", key)
            parent = item
    file_under(parent, node)
