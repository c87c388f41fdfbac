"""Controls the RCACHE plugin of the GDAL in this process: accessors, limits and statistics."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

__all__ = [
    "Accessor",
    "RcacheError",
    "Statistics",
    "accessor",
    "advance_accessor",
    "clear",
    "clear_accessor",
    "invalidate",
    "set_dispose_threshold",
    "set_memory_limit",
    "statistics",
]

_PLUGIN = "gdal_RCACHE.so"
_WHEEL_PLUGINS = Path(__file__).with_name("plugins")
_ACCESSOR_OPTION = b"RCACHE_ACCESSOR"


class RcacheError(RuntimeError):
    """The plugin is missing, or refused a call."""


@dataclass(frozen=True)
class Statistics:
    """The process's counters, as in the RCACHE metadata domain."""

    chunk_loads: int
    chunk_hits: int
    repeat_loads: int
    evictions: int
    bytes_cached: int
    memory_limit: int
    dispose_threshold: int
    store_hits: int


@functools.cache
def _front() -> ctypes.CDLL:
    """The copy that GDAL has loaded, or else the one that it will load."""
    try:
        return ctypes.CDLL(_PLUGIN, mode=os.RTLD_NOLOAD)
    except OSError:
        if _WHEEL_PLUGINS.is_dir():
            from ._wheel import load

            return ctypes.CDLL(str(load() / _PLUGIN))
        folders = list(filter(None, os.environ.get("GDAL_DRIVER_PATH", "").split(os.pathsep)))
        if (installed := Path(__file__).with_name("plugin_folder")).is_file():
            folders.append(str(installed.parent / installed.read_text()))
        path = next((path for folder in folders if (path := Path(folder, _PLUGIN)).is_file()), None)
        if path is None:
            raise RcacheError(f"GDAL has not loaded {_PLUGIN}, and no folder of GDAL_DRIVER_PATH holds it") from None
        return ctypes.CDLL(str(path.resolve()))


@functools.cache
def _plugin() -> ctypes.CDLL:
    """Its engine, through which GDAL's own functions are found."""
    plugin = _front()
    plugin.rcache_engine_file.restype = ctypes.c_char_p
    if not (engine := plugin.rcache_engine_file()):
        raise RcacheError(f"{_PLUGIN} has no engine that suits this GDAL")
    plugin = ctypes.CDLL(os.fsdecode(engine))
    plugin.CPLGetLastErrorMsg.restype = plugin.CPLGetThreadLocalConfigOption.restype = ctypes.c_char_p
    return plugin


def _call(function: str, *arguments: object) -> None:
    plugin = _plugin()
    plugin.CPLPushErrorHandler(plugin.CPLQuietErrorHandler)
    try:
        if getattr(_front(), function)(*arguments) != 0:
            raise RcacheError(plugin.CPLGetLastErrorMsg().decode(errors="replace"))
    finally:
        plugin.CPLPopErrorHandler()


def _text(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a null character")
    return encoded


def _size(size: int) -> ctypes.c_int64:
    if not 0 <= size < 2**60:
        raise ValueError(f"{size} is not a size from 0 to 2**60 bytes")
    return ctypes.c_int64(size)


def advance_accessor(name: str = "default") -> None:
    """Ends the accessor's batch, and frees the chunks that only it holds and that the batch did not use."""
    _call("rcache_advance_accessor", _text(name))


def clear_accessor(name: str = "default") -> None:
    """Frees the chunks that only this accessor holds."""
    _call("rcache_clear_accessor", _text(name))


def clear() -> None:
    """Frees every chunk."""
    _call("rcache_clear")


def invalidate(path: str | os.PathLike[str]) -> None:
    """Frees the chunks of a file, or of every file below a folder."""
    _call("rcache_invalidate", _text(path))


def set_memory_limit(size: int) -> None:
    """Sets the budget in bytes, and evicts down to it at once."""
    _call("rcache_set_memory_limit", _size(size))


def set_dispose_threshold(size: int) -> None:
    """Sets by how many bytes the budget may be exceeded before eviction starts."""
    _call("rcache_set_dispose_threshold", _size(size))


def statistics() -> Statistics:
    """Reads the process's counters."""
    values = {field.name: ctypes.c_int64() for field in fields(Statistics)}
    for name, value in values.items():
        _call("rcache_get_statistic", name.upper().encode(), ctypes.byref(value))
    return Statistics(**{name: value.value for name, value in values.items()})


@dataclass(frozen=True)
class Accessor:
    """A named batch counter with its holds on chunks."""

    name: str

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Makes this thread's reads belong to the accessor."""
        plugin = _plugin()
        before = plugin.CPLGetThreadLocalConfigOption(_ACCESSOR_OPTION, None)
        plugin.CPLSetThreadLocalConfigOption(_ACCESSOR_OPTION, _text(self.name))
        try:
            yield
        finally:
            plugin.CPLSetThreadLocalConfigOption(_ACCESSOR_OPTION, before)

    def advance(self) -> None:
        """See `advance_accessor`."""
        advance_accessor(self.name)

    def clear(self) -> None:
        """See `clear_accessor`."""
        clear_accessor(self.name)


@contextmanager
def accessor(name: str) -> Iterator[Accessor]:
    """Makes this thread's reads belong to the named accessor, and clears it at the end."""
    named = Accessor(name)
    try:
        with named.reading():
            yield named
    finally:
        named.clear()
