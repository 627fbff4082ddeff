"""The one exception that users are meant to see."""


class SparkEmbedError(Exception):
    """A problem that the user can fix. The message is one line that names the place and the remedy."""
