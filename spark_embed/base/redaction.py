"""Takes out of URLs what may be a secret: the query, and whatever stands before an `@`."""

import re
from collections import Counter
from functools import cache

_MARK = "redacted"
# In Azure's URLs, the name before the @ is a container.
_USER = re.compile(rf"\b(?!(?:abfss?|wasbs?|az)://[\w$-]+@)(\w+://)(?!{_MARK}\d*@)[^/\s?#]*@", re.IGNORECASE)
# Outside HTTP, a ? that no `name=` follows is a wildcard.
_QUERY = re.compile(r"(\bhttps?://[^\s?]*|\w://[^\s?]*(?=\?[\w-]+=))\?\S*?(?=['\"),.:;]*(?:\s|$))", re.IGNORECASE)
_MARKED = re.compile(rf"(?<=://){_MARK}\d*@")
_spellings: Counter[str] = Counter()


def without_secrets(text: str) -> str:
    """`text`, fit to be shown or stored."""
    return _USER.sub(r"\1", _QUERY.sub(r"\1", text)) if "://" in text else text


@cache
def stand_in(url: str) -> str:
    """`http://redacted@host/a` for `http://host/a?sig=1`. Another query for the same path gets `redacted2@`."""
    plain = without_secrets(url.partition("?")[0] if url.startswith("http") else url).rstrip("/")
    _spellings[plain] += 1
    return plain.replace("://", f"://{_MARK}{_spellings[plain] if _spellings[plain] > 1 else ''}@", 1)


def restored(url: str, originals: dict[str, str]) -> str:
    """The URL behind a stand-in, or behind a path below one. If that is unknown, the URL with no secret."""
    if not _MARKED.search(url):
        return url
    base = url
    while base and base not in originals:
        base = base.rpartition("/")[0]
    if not base:
        return _MARKED.sub("", url)
    location, mark, query = originals[base].partition("?")
    return originals[base] if base == url else location.rstrip("/") + url[len(base) :] + mark + query
