"""From a file on disk to UTF-8 text: compression, workbooks and encodings."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet
import numpy as np

from qpsvm.io import limits
from qpsvm.io.limits import DataError, listed, quoted

_COMPRESSIONS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
# One Latin code page only: a few accents among numbers cannot tell two of them apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# These write words as runs of high bytes. Offered always, they would claim a lone "°C" or "ño".
_OTHER_SCRIPTS = ("gb18030", "big5", "cp932", "cp949")
# A Cyrillic word is a run that touches no Latin letter, unlike the "ñá" in "añádelo".
_WHOLE_WORD = re.compile(rb"(?<![A-Za-z\x80-\xff])[\x80-\xff]{2,}+(?![A-Za-z])")
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_BLOCK = 1 << 24
_HEAD = 1 << 20
_LONE_CR = re.compile(rb"\r[^\n]")


def head_of_large_text(path: Path) -> bytes | None:
    """The first lines of a large file that needs no unpacking or recoding, else None.

    pandas reads such a file from its path on several threads, and from memory on only one.
    """
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        size = path.stat().st_size
        if not _HEAD < size <= limits.MAX_BYTES:
            return None
        with path.open("rb") as stream:
            head = block = stream.read(_HEAD) + stream.readline()
            rows = 0
            while block:
                if b"\0" in block:
                    return None
                if not block.isascii() or decoder.getstate()[0]:
                    decoder.decode(block)
                if size > 4 * limits.MAX_ROWS:  # a table's row takes four bytes or more
                    rows += _count_lines(block)
                block = stream.read(1 << 16)
        decoder.decode(b"", final=True)
    except (OSError, UnicodeError):
        return None
    return None if rows > limits.MAX_ROWS or _LONE_CR.search(head) else head


def unpack(path: Path, notes: list[str]) -> bytes:
    """The bytes of a file, decompressed if its content says so. A workbook stays zipped."""
    try:
        size = path.stat().st_size
        _check_size(size)
        with path.open("rb") as stream:
            data = stream.read() if size else _read_all(stream)  # a pipe has no size
    except OSError as error:
        raise DataError(f"cannot be opened ({error.strerror}). Check the path.") from error
    try:
        for name, (magic, opener) in _COMPRESSIONS.items():
            if re.match(magic, data):
                notes.append(f"{name} compression")
                data = _read_all(opener(io.BytesIO(data)))
        if data.startswith(_ZIP) and not is_workbook(data):
            notes.append("zip compression")
            data = _only_member(zipfile.ZipFile(io.BytesIO(data)))
        is_workbook(data)  # a damaged workbook fails here, like any other archive
    except DataError:
        raise
    except (
        OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
    ) as error:  # fmt: skip
        raise DataError(
            "cannot be unpacked: it is cut short, damaged or locked. Download or save it again."
        ) from error
    return data


def is_workbook(data: bytes) -> bool:
    """Whether the bytes are an xlsx workbook."""
    if not data.startswith(_ZIP):
        return False
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(sum(member.file_size for member in archive.infolist()))
    return "xl/workbook.xml" in archive.namelist()


def sheet_as_tsv(data: bytes, sheet: str | None, notes: list[str]) -> bytes:
    """One sheet of a workbook as TSV, row for row: the named one, or the first with a table."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            titles = [page.title for page in book.worksheets]
            if sheet is not None and sheet not in titles:
                raise DataError(f"has no sheet {quoted(sheet)}. Choose from {listed(titles)}.")
            pages = [page for page in book.worksheets if page.sheet_state == "visible"]
            for page in pages if sheet is None else [book[sheet]]:
                text = _tsv(page)
                if re.search(r"\S\t+\S", text) or page is pages[-1] or sheet:  # not just a cover
                    notes.append(f"sheet {quoted(page.title)} of {len(titles)}")
                    return text.encode()
    except DataError:
        raise
    except Exception as error:  # openpyxl lets through whatever its XML and zip readers raise
        raise DataError("is a damaged workbook. Save it again, as xlsx or CSV.") from error
    return b""


def as_utf8(data: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Text in any encoding as UTF-8, without a byte-order mark, NULs or old Mac line ends."""
    if data.startswith(_OLD_OFFICE):
        raise DataError("is an old .xls workbook, or has a password. Save it as plain xlsx or CSV.")
    if encoding or not data.isascii() or b"\0" in data:
        # Numbers say nothing about an encoding, so chardet is shown the text from the line of
        # the first byte that does.
        first = int(np.argmax(np.frombuffer(data, np.int8) <= 0)) if data else 0
        start = data.rfind(b"\n", 0, first) + 1
        sample = data[start : first + (1 << 18)]
        offered = _ENCODINGS + _OTHER_SCRIPTS * bool(re.search(rb"[\x80-\xff]{2}", sample))
        offered += ("cp1251",) * bool(_WHOLE_WORD.search(sample))
        encoding = encoding or chardet.detect(sample, include_encodings=offered)["encoding"]
        if encoding is None:
            raise DataError("is not CSV, TSV, xlsx or LIBSVM text. Save it as one of those.")
        try:
            data = data.decode(encoding).lstrip("\ufeff").replace("\0", " ").encode()
        except (UnicodeError, LookupError) as error:
            raise DataError(
                f"is not valid {encoding} text. Save it as UTF-8, or give its encoding."
            ) from error
        notes.append(f"{encoding} encoding")
    if _LONE_CR.search(data[:_HEAD]):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    if len(data) > limits.MAX_ROWS and _count_lines(data) > limits.MAX_ROWS:
        raise DataError(f"has over {limits.MAX_ROWS:,} rows, which is the limit. Use a sample.")
    return data


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)  # several times faster than bytes.count
    blocks = np.array_split(codes, len(codes) // (1 << 18) + 1)
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _tsv(page: Any) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    page.reset_dimensions()  # some programs record a wrong size
    for row in page.iter_rows(values_only=True):
        writer.writerow(str(cell).upper() if isinstance(cell, bool) else cell for cell in row)
        _check_size(text.tell())
    return text.getvalue()


def _only_member(archive: zipfile.ZipFile) -> bytes:
    names = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$|/\.", name)]
    if len(names) != 1:
        raise DataError(
            f"is an archive of {len(names)} files ({listed(names)}). "
            "Unpack it and name one, or save the table as xlsx or CSV."
        )
    return _read_all(archive.open(names[0]))


def _read_all(stream: Any) -> bytes:
    data = io.BytesIO()
    while block := stream.read(_BLOCK):
        _check_size(data.tell() + len(block))
        data.write(block)
    return data.getvalue()


def _check_size(size: int) -> None:
    if size > limits.MAX_BYTES:
        raise DataError(
            f"holds over {limits.MAX_BYTES:,} bytes when unpacked, which is the limit. "
            "Use a sample."
        )
