"""Text for standard output, whose encoding may be narrow: on Windows, a pipe or a file gets a code page."""

import codecs
import sys

# Each stands for one character, so that columns stay aligned.
_LOOK_ALIKES = dict(zip("−–×·…✖⚠∇▸╶┌└│µ", "--x*~X!d>-++|u", strict=True))


def _look_alike(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _LOOK_ALIKES.get(character) or ascii(character)[1:-1], error.start + 1


codecs.register_error(__name__, _look_alike)


def printable(text: str) -> str:
    """The text, with a look-alike or an escape for each character that `print` could not write."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, __name__).decode(encoding)
