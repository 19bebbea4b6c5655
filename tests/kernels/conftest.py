import pytest

import scatterfuncs as sf


@pytest.fixture(scope="session")
def library():
    try:
        return sf.kernels.library_path()
    except FileNotFoundError as error:
        pytest.skip(str(error))
