"""Opening a user's file: gzipped or not, within the size limit, and never a pickle."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from counterflow.errors import CounterflowError, InvalidDataError, quote
from counterflow.support.tables import limits

PICKLES = {".pkl", ".pickle", ".p", ".pk", ".gpickle", ".joblib", ".pt", ".pth"}
_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_DOCUMENTS = {".json", ".jsonl", ".ndjson", ".graphml", ".gexf", ".gml", ".net", ".paj", ".cyjs", ".xlsx"}
_ARCHIVES = {".xlsx", ".npz"}


def _plain_name(path: Path) -> Path:
    return Path(path.name.lower().removesuffix(".gz"))


def suffix(path: Path) -> str:
    """Return the extension that tells the format: `.csv` for `Nodes.CSV.gz`."""
    return _plain_name(path).suffix


def stem(path: Path) -> str:
    return _plain_name(path).stem


def with_header_file(path: Path) -> list[Path]:
    """List a header file and its parts, as Neo4j's `a_header.csv` and `a_0.csv`, or else the file."""

    def base(file: Path) -> str:
        return re.sub(r"[-_.](headers?|(part[-_]?)?\d+)$", "", stem(file)) + suffix(file)

    if suffix(path) not in (".csv", ".tsv") or not path.is_file():
        return [path]
    family = sorted(file for file in path.parent.iterdir() if base(file) == base(path))
    headers = [file for file in family if re.search(r"[-_.]headers?$", stem(file))]
    return [*headers, *(file for file in family if file not in headers)] if len(headers) == 1 else [path]


def pickle_error(name: str) -> InvalidDataError:
    return InvalidDataError(
        f"{name} is pickled, and loading a pickle can run any code. Load it yourself if you trust it, and "
        "export it with DataFrame.to_csv, networkx.write_graphml, scipy.sparse.save_npz or numpy.save of a "
        "numeric array. Pass a PyG Data to training.sources.from_pyg."
    )


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, decompressed. What a parser raises in the block is reported as the file's fault."""
    if not path.is_file():
        raise InvalidDataError(f"There is no file {quote(str(path), 300)}. Check the path.")
    zipped = path.suffix.lower() == ".gz"
    try:
        with cast(IO[bytes], gzip.open(path) if zipped else path.open("rb")) as stream:
            start = stream.read(2)
            if suffix(path) in PICKLES or start in _PICKLE_STARTS:
                raise pickle_error(path.name)
            if not start:
                raise InvalidDataError(f"{path.name} is empty. Export it again.")
            _check_size(stream, path)
            stream.seek(0)
            yield stream
    except CounterflowError:
        raise
    except Exception as error:
        if "allow_pickle" in str(error):
            raise pickle_error(f"An array of Python objects in {path.name}") from error
        if key := str(error).partition("Bad GraphML data: no key ")[2]:
            raise InvalidDataError(
                f"{path.name} is GraphML that uses the key {quote(key)} without declaring it. Add a <key> "
                "with that id, an attr.name and an attr.type above <graph>, or export it with its types."
            ) from error
        raise InvalidDataError(
            f"{path.name} cannot be read as a {suffix(path) or 'text'} file: {str(error)[:200]}. "
            "Check that it is whole and that its extension is right, or export it again."
        ) from error


def _check_size(stream: IO[bytes], path: Path) -> None:
    limit = limits.MAX_DOCUMENT_BYTES if suffix(path) in _DOCUMENTS else limits.MAX_BYTES
    # Seeking in a gzip stream decompresses without keeping anything, and stops at its end.
    size = stream.seek(limit + 1) if isinstance(stream, gzip.GzipFile) else path.stat().st_size
    if size <= limit and suffix(path) in _ARCHIVES:
        size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
    limits.check(size, limit, "bytes once decompressed", path.name)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a file as text, without a byte-order mark and with every line end as a newline."""
    with open_bytes(path) as stream:
        try:
            text = io.TextIOWrapper(
                stream, "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
            )
        except LookupError as error:
            raise InvalidDataError(
                f"--encoding {quote(encoding)} is not known. Try utf-8, utf-16 or cp1252."
            ) from error
        try:
            yield text
        except UnicodeError as error:
            raise InvalidDataError(
                f"{path.name} is not {encoding} text. Name its encoding with --encoding: "
                "Excel writes cp1252 for CSV in Western Europe and America, and utf-16 for Unicode Text. "
                "If it is no text at all, give it its right extension."
            ) from error
