"""What only the wheel needs: there the plugin and the `rcache` command work with rasterio's GDAL."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

from . import _PLUGIN, _WHEEL_PLUGINS, RcacheError, _plugin


class UnservedError(RcacheError):
    """The wheel's plugin cannot be loaded here."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} To fix that:\n  {fix}")
        self.cause, self.fix = cause, fix


def load() -> Path:
    """Has rasterio's GDAL load the plugin, and gives its folder."""
    try:
        import rasterio
    except ImportError as error:
        raise UnservedError(f"rasterio cannot be imported: {error}.", "pip install rasterio") from None
    version = ".".join(rasterio.__gdal_version__.split(".")[:2])
    if not (folder := _WHEEL_PLUGINS / version).is_dir():
        served = " and ".join(sorted(path.name for path in _WHEEL_PLUGINS.iterdir()))
        raise UnservedError(
            f"rasterio {rasterio.__version__} has GDAL {version}, and this wheel has engines for {served} only.",
            "Install rasterio 1.4.4 or 1.5 from PyPI, or a gdal-rcache that was built for this GDAL.",
        )
    with rasterio.Env():
        pass
    try:
        ctypes.CDLL(str(folder / _PLUGIN), mode=os.RTLD_NOLOAD)
    except OSError:
        if os.environ.get("GDAL_DRIVER_PATH") == "disable":
            raise UnservedError("GDAL_DRIVER_PATH turns all plugins off.", "unset GDAL_DRIVER_PATH") from None
        raise UnservedError(
            "This rasterio does not bundle its GDAL, or Python has not read gdal_rcache.pth.",
            "Install both from PyPI into a virtual environment, or install the conda or Debian package instead.",
        ) from None
    return folder


def main() -> int:
    """The `rcache` command."""
    try:
        folder = load()
        _plugin()
    except RcacheError as error:
        if "--json" in sys.argv:
            problem = {"cause": getattr(error, "cause", str(error)), "fix": getattr(error, "fix", "")}
            print(json.dumps({"error": str(error), "loaded": False, "problems": [problem]}, indent=2))
        else:
            print(f"GDAL does not load the plugin.\n{error}", file=sys.stdout if "doctor" in sys.argv else sys.stderr)
        return 1
    # Python would keep an interrupt waiting, and pass on the signals that it ignores.
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    words = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(str(folder / "rcache_tool.so")).rcache_main(len(sys.argv), words))
