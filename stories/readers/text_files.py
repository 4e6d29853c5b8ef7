"""Text files, which may be gzipped and may have any common encoding and line ending."""

import gzip
import io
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
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32"]
_WITHOUT_BOM = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_UNDECODED = re.compile("[\udc80-\udcff]")
# What UTF-8 looks like when it is read as Windows-1252, such as "cafÃ©" and "itâ€™s".
_CONTINUATION = bytes(range(0x80, 0xC0)).decode("cp1252", "ignore")
MOJIBAKE = re.compile(f"[Â-ÅÎ-Ñ][{_CONTINUATION}]|[â-åïð][{_CONTINUATION}]{{2}}")
_FENCE = re.compile(r"^```\w*[ \t]*$\n?", re.MULTILINE)
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


class TextFile:
    """A text file that can be read many times. Formats are recognised by its start, `head`."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self._gzipped = starts_with(path, b"\x1f\x8b")
        if self._gzipped:
            _check_gzip(path)
        self._encoding = _encoding_of(self._sample())
        with self._open(self._encoding) as file:
            self.head = file.read(_HEAD_SIZE).lstrip("\ufeff")
        # Text that was copied from a chat or a web page often keeps its code fence.
        self._is_fenced = bool(_FENCE.match(self.head.lstrip())) and suffix(path) != ".md"
        self.head = self._unfenced(self.head)
        if not self.head.strip() and len(self.head) < _HEAD_SIZE:
            raise NotACorpus(f"{path} is empty. Check that it is the right file.")
        if _is_binary(self.head):
            raise NotACorpus(
                f"{path} is binary, not text. Save it as CSV, xlsx, JSON or plain text."
                " If it is an archive other than gzip, unpack it first."
            )

    def lines(self) -> Iterator[NumberedLine]:
        with self._open(self._encoding) as file:
            lines = iter(lambda: file.readline(RECORD_CHARACTERS.most + 1), "")
            for number, line in enumerate(lines, start=1):
                RECORD_CHARACTERS.check(len(line), f"{self.name}, line {number}")
                # Files joined with `cat` have a byte order mark at each seam.
                if text := self._unfenced(self._checked(line).lstrip("\ufeff")):
                    yield number, text

    def read(self) -> str:
        with self._open(self._encoding) as file:
            return self._unfenced(self._checked(file.read()).lstrip("\ufeff"), "\n")

    def _unfenced(self, text: str, filler: str = "") -> str:
        return _FENCE.sub(filler, text) if self._is_fenced else text

    def _open(self, encoding: str) -> io.TextIOWrapper:
        errors = "surrogateescape" if encoding in ("utf_8", "cp1252") else "replace"
        return io.TextIOWrapper(self._open_bytes(), encoding, errors)

    def _open_bytes(self) -> gzip.GzipFile | io.BufferedReader:
        return gzip.GzipFile(self.path) if self._gzipped else self.path.open("rb")

    def _sample(self) -> bytes:
        """The first block that is not plain ASCII, which may lie far into the file."""
        with self._open_bytes() as file:
            blocks = iter(lambda: file.read(_HEAD_SIZE), b"")
            sample = next((block for block in blocks if 0 in block or not block.isascii()), b"")
            # A sample that ended inside a character would be valid in no encoding.
            while not sample[-2:].isascii() and (more := file.read(len(sample))):
                sample += more
        return sample

    def _checked(self, text: str) -> str:
        """Refuse text that mixes encodings, and point to its first byte that is not UTF-8."""
        signs = (_UNDECODED, MOJIBAKE) if self._encoding == "cp1252" else (_UNDECODED,)
        if text.isascii() or not any(sign.search(text) for sign in signs):
            return text
        with self._open("utf_8") as file:
            matches = enumerate(map(_UNDECODED.search, file), start=1)
            number, stray = next((number, match) for number, match in matches if match)
        raise UserError(
            f"{self.name}, line {number}: the byte 0x{ord(stray[0]) & 0xFF:02X} after"
            f" {excerpt(stray.string[: stray.start()][-30:])} is not UTF-8, and the file is not"
            " all Windows-1252 either. Retype that character and save the file as UTF-8."
        )


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def suffix(path: Path) -> str:
    """The suffix in lower case, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _encoding_of(sample: bytes) -> str:
    allowed = _ENCODINGS + _WITHOUT_BOM if 0 in sample else _ENCODINGS
    # The default threshold turns down valid UTF-8 that has much punctuation, as tables do.
    matches = from_bytes(sample, cp_isolation=allowed, threshold=1, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=allowed.index, default="utf_8")


def _check_gzip(path: Path) -> None:
    """Unpack once without parsing, so that a bad archive is refused before any slow work."""
    try:
        with path.open("rb") as packed, gzip.GzipFile(fileobj=packed) as file:
            while file.read(1 << 20):
                check_unpacking(packed.tell(), file.tell(), str(path))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise UserError(f"{path} is a truncated or damaged gzip file. Copy it again.") from None


def _is_binary(head: str) -> bool:
    """Text has a stray control character at most, and binary data has one in every ten bytes."""
    controls = len(_CONTROL.findall(head))
    return head.startswith("%PDF-") or controls > max(2, len(head) / 25) or controls == len(head)
