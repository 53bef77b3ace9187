"""When two spellings are one tag."""

import re
import unicodedata

_SEPARATORS = re.compile(r"[\s\-‐‑‒–—]+")


def tag_key(spelling: str) -> str:
    """The same for spellings that differ by case, spaces or hyphens, and empty for a blank tag.

    >>> tag_key("Sci-Fi") == tag_key("sci fi") == "scifi"
    True
    """
    # Normalising can lengthen text many times over, and keys are indexed.
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", spelling).casefold())[:512]
