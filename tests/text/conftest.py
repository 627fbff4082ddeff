import pytest

from spark_embed.base.settings import Settings
from spark_embed.text.listing import current_state
from spark_embed.text.reading import read_records


@pytest.fixture
def texts_of(tmp_path):
    """Saves a file, unless it is there, and gives the texts that are read from it."""

    def texts_of(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        batches = read_records(current_state(str(tmp_path / name)), Settings(**options))
        return [text for batch in batches for text in batch.texts.to_pylist()]

    return texts_of
