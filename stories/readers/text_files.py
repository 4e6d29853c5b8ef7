"""Text files, which may be gzipped and may have any common encoding and line ending."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from basics.errors import UserError, excerpt
from stories.readers.limits import RECORD_CHARACTERS, check_unpacking
from stories.readers.records import NotACorpus

NumberedLine = tuple[int, str]

_HEAD_SIZE = 1 << 18
# In order of preference. Given a free choice, the library takes English for Czech or Urdu.
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# What UTF-8 looks like when it is read as Windows-1252, such as "cafÃ©" and "itâ€™s".
_CONTINUATION = bytes(range(0x80, 0xC0)).decode("cp1252", "ignore")
MOJIBAKE = re.compile(f"[Â-ÅÎ-Ñ][{_CONTINUATION}]|[â-åïð][{_CONTINUATION}]{{2}}")
_FENCE = re.compile(r"^```\w*[ \t]*$\n?", re.MULTILINE)
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


class TextFile:
    """Formats are recognised by a file's start, `head`."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        data = _unpacked(path) if starts_with(path, b"\x1f\x8b") else path.read_bytes()
        # The default threshold turns down valid UTF-8 that has much punctuation, as tables do.
        allowed = _ENCODINGS if 0 in data else _ENCODINGS[:2]
        found = from_bytes(data, cp_isolation=allowed, threshold=1, preemptive_behaviour=False)
        match = min(found, key=lambda each: allowed.index(each.encoding), default=None)
        if match is None or _is_binary(str(match)[:_HEAD_SIZE]):
            raise NotACorpus(
                f"{path} is binary, or is not all in UTF-8, UTF-16 or Windows-1252. Save it as CSV,"
                " xlsx, JSON or plain text. If it is an archive other than gzip, unpack it first."
            )
        self._text = re.sub(r"\r\n?", "\n", str(match)).lstrip("\ufeff")
        if match.encoding == "cp1252" and (mixed := MOJIBAKE.search(self._text)):
            line = self._text.count("\n", 0, mixed.start()) + 1
            raise UserError(
                f"{path}, line {line}: {excerpt(mixed[0])} is a character in UTF-8, and others"
                " are in Windows-1252. Save the whole file as UTF-8."
            )
        # Text that was copied from a chat or a web page often keeps its code fence.
        head = self._text[:_HEAD_SIZE]
        self._is_fenced = bool(_FENCE.match(head.lstrip())) and suffix(path) != ".md"
        self.head = self._unfenced(head)
        if not self.head.strip() and len(self.head) < _HEAD_SIZE:
            raise NotACorpus(f"{path} is empty. Check that it is the right file.")

    def lines(self) -> Iterator[NumberedLine]:
        for number, line in enumerate(re.finditer(r".*\n|.+", self._text), start=1):
            RECORD_CHARACTERS.check(len(line[0]), f"{self.name}, line {number}")
            # Files joined with `cat` have a byte order mark at each seam.
            if text := self._unfenced(line[0].lstrip("\ufeff")):
                yield number, text

    def read(self) -> str:
        return self._unfenced(self._text, "\n")

    def _unfenced(self, text: str, filler: str = "") -> str:
        return _FENCE.sub(filler, text) if self._is_fenced else text


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def suffix(path: Path) -> str:
    """The suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _unpacked(path: Path) -> bytes:
    blocks = []
    try:
        with path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as file:
            while block := file.read(1 << 20):
                check_unpacking(packed.tell(), file.tell(), str(path))
                blocks.append(block)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise UserError(f"{path} is a truncated or damaged gzip file. Copy it again.") from None
    return b"".join(blocks)


def _is_binary(head: str) -> bool:
    """Text has a stray control character at most, and binary data has one in every ten bytes."""
    controls = len(_CONTROL.findall(head))
    return (
        head.startswith("%PDF-") or controls > max(2, len(head) / 25) or 0 < controls == len(head)
    )
