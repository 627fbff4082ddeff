"""Races runs for the lease of a new store, on each kind of storage that scripts/install-servers has installed."""

import os
import tempfile
from pathlib import Path
from unittest import mock

from tests.cluster.servers import SERVERS, NotInstalledError
from tests.cluster.support import writers_that_win

RACERS, RACES = 8, 100
NAMES = {"disk": "a local disk", "s3": "S3 (SeaweedFS)", "azure": "Azure (Azurite)", "hdfs": "HDFS"}


def one_writer(bench):
    for server, name in NAMES.items():
        try:
            with (
                tempfile.TemporaryDirectory(dir=bench.work) as folder,
                SERVERS[server](Path(folder)) as (url, variables),
                mock.patch.dict(os.environ, variables),
            ):
                winners = [writers_that_win(f"{url}/race-{race}", RACERS) for race in range(RACES)]
        except NotInstalledError as absence:
            print(f"{name} is left out: {absence}")
        else:
            yield {"Store on": name, "Writers": RACERS, "Races": RACES, "With one winner": winners.count(1)}
