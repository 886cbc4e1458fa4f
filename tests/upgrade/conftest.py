import pytest

from tests.support import first_release


@pytest.fixture(scope="package")
def release(tmp_path_factory):
    """The folder of 0.1.0's code."""
    folder = tmp_path_factory.mktemp("release")
    first_release.unpack(folder)
    return folder
