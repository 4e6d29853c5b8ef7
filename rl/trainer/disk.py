"""One plain message for a full disk, whichever library met it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from safetensors import SafetensorError

from basics.errors import Failure


@contextmanager
def explain_full_disk() -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        codes, text = (errno.ENOSPC, errno.EDQUOT), str(error)
        if not any(f"Errno {code}]" in text or f"error {code})" in text for code in codes):
            raise
        raise Failure("The disk is full. The last checkpoint is whole: make room.") from error
