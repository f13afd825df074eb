import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# The test graphs are tiny, and a second thread only adds hand-overs.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("COUNTERFLOW_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set COUNTERFLOW_TEST_DATA to the folder of real graphs")
    return Path(folder)
