import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of benchmark data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the benchmark data in ../shared is absent")
    return folder


@pytest.fixture
def engine():
    """Runs tasks in this process, with no JVM. It goes wherever the API takes `spark`."""
    from spark_embed.engine.in_process import InProcessEngine

    return InProcessEngine()


@pytest.fixture(scope="session")
def spark():
    """One Spark session for all tests, as a caller of the Python API would have."""
    from spark_embed.engine.session import local_session

    session = local_session("local[2]")
    yield session
    session.stop()
