import pytest

import DLRegistrationLib as dlr
from DLRegistrationLib.phantoms import chest_pair, head_pair
from Testing.support import images_of


@pytest.fixture(scope="session")
def head():
    return head_pair()


@pytest.fixture(scope="session")
def chest():
    return chest_pair()


@pytest.fixture(scope="session")
def rigid_result(head):
    return dlr.register_rigid(*images_of(head))


@pytest.fixture(scope="session")
def deformable_result(chest):
    return dlr.register_deformable(*images_of(chest))
