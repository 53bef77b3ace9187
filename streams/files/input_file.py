"""A user's file, or a pipe, as unpacked bytes."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from schemas.errors import UserError
from schemas.zstandard import zstd

STANDARD_INPUT = Path("-")
STANDARD_INPUT_NAME = "<stdin>"
_UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_FIRST_LINE_BYTES = 2**21


class InputFile:
    """A file that can be looked into and then read from its start, even if it is a pipe."""

    def __init__(self, path: Path, on_read: Callable[[int], None] = lambda _: None) -> None:
        """`on_read` is told how many more bytes have been read, before they are unpacked."""
        self.path, self.on_read = path, on_read
        # A name that is not UTF-8 could not be stored.
        self.name = (
            STANDARD_INPUT_NAME if path == STANDARD_INPUT else str(path).encode(errors="replace").decode()
        )
        self._unpack = _UNPACKERS.get(path.suffix.lower())
        self.suffix = (path.with_suffix("") if self._unpack else path).suffix.lower()
        with self._faults():
            self.is_pipe = path == STANDARD_INPUT or not path.is_file()
            if path != STANDARD_INPUT and not path.exists():
                raise UserError(f"cannot read {self.name}: there is no such file")
            self.size = 0 if self.is_pipe else path.stat().st_size
        self._pipe: IO[bytes] | None = None
        self._head = bytearray()  # what has been taken from the pipe

    @cached_property
    def first_line(self) -> bytes:
        """The first line that is not blank."""
        with self._faults(), ExitStack() as stack:
            stream = (
                self._open_pipe()
                if self.is_pipe
                else self._unpacked(stack.enter_context(self.path.open("rb")))
            )
            for line in iter(lambda: stream.readline(_FIRST_LINE_BYTES), b""):
                if self.is_pipe:
                    self._head += line
                if content := line.removeprefix(codecs.BOM_UTF8).strip():
                    return content
        return b""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._faults():
            if self.is_pipe:
                yield io.BufferedReader(_Tapped(self._open_pipe(), self.on_read, self._head))
                return
            with self.path.open("rb") as file:
                yield self._unpacked(io.BufferedReader(_Tapped(file, self.on_read, bytearray())))

    def _open_pipe(self) -> IO[bytes]:
        if self._pipe is None:
            self._pipe = (
                sys.stdin.buffer if self.path == STANDARD_INPUT else self._unpacked(self.path.open("rb"))
            )
        return self._pipe

    def _unpacked(self, stream: IO[bytes]) -> IO[bytes]:
        return self._unpack(stream, "rb") if self._unpack else stream

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise UserError(f"cannot read {self.name}: {getattr(error, 'strerror', None) or error}") from None


class _Tapped(io.RawIOBase):
    """Some bytes and then a stream's, counted as they are read."""

    def __init__(self, stream: Any, on_read: Callable[[int], None], head: bytearray) -> None:
        self._stream, self._on_read, self._head = stream, on_read, head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head[: len(buffer)] or self._stream.read1(len(buffer))
        del self._head[: len(buffer)]
        buffer[: len(data)] = data
        self._on_read(len(data))
        return len(data)
