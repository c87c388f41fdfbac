"""A process that has loaded GDAL and forks for each job, so that every job starts clean, and quickly."""

import ctypes
import importlib
import inspect
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

M_PERTURB = -6


@dataclass
class Answer:
    values: list  # what the job returned or yielded
    end: str | None  # why it did not finish


class Forks:
    def __init__(self, plugin, modules):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("RCACHE_")}
        # Blocks from the allocator's thread cache would escape M_PERTURB.
        environment |= {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "OPENBLAS_NUM_THREADS": "1"}
        environment |= {"PROJ_NETWORK": "OFF", "no_proxy": "127.0.0.1", "PYTHONHASHSEED": "0"}
        if not plugin:
            folders = environment.pop("GDAL_DRIVER_PATH", "").split(":")
            if others := [name for name in folders if name and not any(Path(name).glob("**/gdal_RCACHE.so"))]:
                environment["GDAL_DRIVER_PATH"] = ":".join(others)
            environment.pop("LD_PRELOAD", None)
        command = [sys.executable, __file__, "plugin" if plugin else "stock", *modules]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def run(self, function, *arguments, environment=None, fill=None, seconds=30):
        """`fill` is the byte that fresh memory holds in the job, and `seconds` the time for each of its values."""
        pickle.dump((function, arguments, environment or {}, fill, seconds), self.process.stdin)
        self.process.stdin.flush()
        return Answer(*pickle.load(self.process.stdout))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


def work(output, function, arguments, environment, fill, seconds):
    libc = ctypes.CDLL(None)
    signal.alarm(seconds)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if "ASAN_OPTIONS" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    if fill is not None:
        libc.mallopt(M_PERTURB, fill ^ 0xFF)
    os.environ.update(environment)
    try:
        result = function(*arguments)
        for value in result if inspect.isgenerator(result) else [result]:
            output.write(pickle.dumps((value, None)))
            signal.alarm(seconds)
    except Exception:
        output.write(pickle.dumps((None, traceback.format_exc())))
    libc.exit(0)  # with the libraries' exit handlers, and without Python's


def collect(output, status):
    values, end = [], None
    output.seek(0)
    with suppress(EOFError, pickle.UnpicklingError):
        while end is None:
            value, end = pickle.load(output)
            values += [] if end else [value]
    if code := os.waitstatus_to_exitcode(status):
        end = "hang" if code == -signal.SIGALRM else signal.Signals(-code).name if code < 0 else f"exit status {code}"
    return values, end


def serve(side, *modules):
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The Zarr driver looks for coordinates in ever higher folders, until it takes an axis's name for a host's.
    dead_end = socket.socket()
    dead_end.bind(("127.0.0.1", 0))
    os.environ["http_proxy"] = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
    from osgeo import gdal

    if side == "stock" and (installed := gdal.GetDriverByName("RCACHE")):
        installed.Deregister()
    if side == "plugin" and not gdal.GetDriverByName("RCACHE"):
        sys.exit("Put the plugin's folder on GDAL_DRIVER_PATH.")
    for name in ("netCDF", "HDF5", "HDF4", "GRIB", "JP2OpenJPEG"):
        if driver := gdal.GetDriverByName(name):
            driver.GetMetadata()  # loads a deferred driver once for all jobs
    for name in modules:
        with suppress(ImportError):
            importlib.import_module(name)
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek():
        job = pickle.load(sys.stdin.buffer)
        with tempfile.TemporaryFile(buffering=0) as output:
            if (child := os.fork()) == 0:
                work(output, *job)
            pickle.dump(collect(output, os.waitpid(child, 0)[1]), answers)
        answers.flush()


if __name__ == "__main__":
    serve(*sys.argv[1:])
