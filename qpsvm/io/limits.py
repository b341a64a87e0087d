"""The largest files that are read, and the errors for a file that cannot be."""

MAX_BYTES = 2 * 1024**3  # after unpacking
MAX_ROWS = 50_000_000
MAX_COLUMNS = 100_000  # of a table
MAX_FEATURE_INDEX = 100_000_000  # of LIBSVM text
MAX_CLASSES = 2_000
MAX_MODEL_BYTES = 16 * 1024**3  # after unpacking


class DataError(ValueError):
    """Data that cannot be used. The message gives the place, the cause and the remedy."""


class ModelFileError(ValueError):
    """A model file that cannot be read, or a model that a file cannot hold."""


def quoted(text: object) -> str:
    """A user's text for a message: in quotes, on one line, and cut short if it is long."""
    text = str(text)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: list[str]) -> str:
    """The first few of a user's names, for a message."""
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(quoted, names[:8])) + more
