"""The name of the file that data came from, as a report may tell it to someone else."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

from streamrobust._errors import without_secrets
from streamrobust._formats.locations import is_url
from streamrobust._formats.registry import FILE_FORMATS

# A path can go on within a file with one of these suffixes.
NESTED_SUFFIXES = {".zarr", *(suffix for kind in FILE_FORMATS if kind.nested for suffix in kind.suffixes)}


def file_name(data: Any) -> str | None:
    """The name of a file or a store, with any path within it; None for an object.

    The folders above it are left out, and so is all else in a URL, which may hold a secret.
    """
    if is_url(data):
        one_word = quote(data, safe=":/@?#;%")  # `without_secrets` takes a space for a URL's end
        address = re.split(r"[?#;]", without_secrets(one_word))[0]
        parts = PurePosixPath(unquote(address.rpartition("://")[2])).parts
    elif isinstance(data, str | os.PathLike):
        parts = Path(os.path.abspath(data)).parts
    else:
        return None
    files = [i for i, part in enumerate(parts) if PurePosixPath(part).suffix.lower() in NESTED_SUFFIXES]
    return "/".join(parts[max(files, default=-1) :])
