"""Puts the wheel's plugin on the search path of rasterio's GDAL, when rasterio is imported.

Python imports this at every start, so until then it does next to nothing. The path is an option of that one GDAL, and
not a variable, which other GDALs and child programs would see too.
"""

import os
import sys

PLUGINS = os.path.join(os.path.dirname(__file__), "rcache", "plugins")
EXTENSION = "rasterio._base"


def _offer_plugin(extension_file: str) -> None:
    import ctypes

    others = os.environ.get("GDAL_DRIVER_PATH", "")
    # The option replaces GDAL's own folder, in which a GDAL that is not bundled may have drivers.
    if others == "disable" or not (others or os.path.isdir(os.path.dirname(extension_file) + ".libs")):
        return
    folders = os.pathsep.join(filter(None, [PLUGINS, others]))
    ctypes.CDLL(extension_file).CPLSetConfigOption(b"GDAL_DRIVER_PATH", os.fsencode(folders))


class _Watcher:
    """A finder that finds nothing."""

    @staticmethod
    def find_spec(name: str, path: "list[str] | None" = None, target: object = None) -> None:
        if name != EXTENSION:
            return
        from contextlib import suppress
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            with suppress(OSError, AttributeError):  # the import itself reports an extension that is broken
                _offer_plugin(spec.origin)


sys.meta_path.insert(0, _Watcher)  # type: ignore[arg-type]
