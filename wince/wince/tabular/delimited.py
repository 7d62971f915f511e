"""Decoding and parsing of delimited text."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator

from wince.errors import WinceError

DELIMITERS = ",;\t|"
# By `CodecInfo.name`. Python's other codecs are not character sets, and `punycode` and `idna` take quadratic time.
CHARACTER_SET_PATTERN = re.compile(
    r"ascii|utf-(8|16|32)(-sig|-le|-be)?|cp\d+|(iso8859|iso2022|mac|koi8|tis|euc|shift_jis|gb|big5).*"
)
Record = tuple[int, list[str]]  # a line number, and its cells


def decode_text(content: bytes, encoding: str | None) -> str:
    """Decode `content` as `encoding`, or by default as UTF-8, UTF-16 or UTF-32."""
    if encoding and not _is_character_set(encoding):
        raise WinceError("bad_table", f"encoding={encoding!r} is not a text encoding, such as utf-8 or cp1252.")
    try:
        return content.decode(encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except UnicodeError as error:
        message = f"The file is not {encoding or 'UTF-8'} text. Save it as CSV UTF-8 or xlsx, or specify its `encoding`"
        raise WinceError("bad_table", f"{message}, such as cp1252.") from error


def iter_records(text: str, delimiter: str, strict: bool) -> Iterator[Record]:
    """Yield the records of `text`. With `strict`, a misplaced quote raises `WinceError`."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, [strip_cell(cell) for cell in cells]
    except csv.Error as error:
        raise WinceError(
            "bad_table", f"Line {reader.line_num} cannot be read, perhaps for a stray quote: {error}."
        ) from error


def strip_cell(cell: str) -> str:
    """Replace no-break spaces, and remove surrounding whitespace and zero-width characters."""
    return cell.replace("\xa0", " ").strip().strip("\ufeff\u200b\u200e\u200f\u202a\u202c\u202d\x1a").strip()


def _is_character_set(encoding: str) -> bool:
    try:
        return bool(CHARACTER_SET_PATTERN.fullmatch(codecs.lookup(encoding).name))
    except (LookupError, ValueError):
        return False
