"""One plain message for a full disk, whichever library met it."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from basics.errors import Failure, UserError

_CAUSES = {
    errno.ENOSPC: "The disk is full",
    errno.EDQUOT: "The disk is full, as far as your quota goes",
    errno.EFBIG: "The limit on a file's size is reached",
}


@contextmanager
def explain_full_disk(path: Path) -> Iterator[None]:
    """For a block that writes to `path`.

    It goes by the error's text, since tokenizers and safetensors raise no `OSError`, and Ray passes
    on only the text.
    """
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = next((c for code, c in _CAUSES.items() if os.strerror(code) in str(error)), None)
        if cause is None:
            raise
        named = str(getattr(error, "filename", None) or path)
        final = re.sub(r"\.([^/]+)\.partial-\w{8}", r"\1", named)
        raise Failure(f"{cause}, so {final} cannot be written. Make room first.") from error
