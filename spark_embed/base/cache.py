"""Where this machine keeps what it has compiled."""

import os


def cache_folder(home: str = "") -> str:
    return os.path.join(home or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "spark_embed")
