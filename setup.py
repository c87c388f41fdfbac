"""Puts the plugins, and what makes rasterio load them, into the wheel."""

import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

PARTS = Path(__file__).parent / "packaging" / "wheel"


class BuildWithPlugins(build_py):
    def run(self) -> None:
        target = Path(self.build_lib).resolve()
        shutil.rmtree(target, ignore_errors=True)
        super().run()
        if subprocess.run([PARTS / "build_plugins", target / "rcache" / "plugins"], check=False).returncode != 0:
            raise SystemExit("The plugin of gdal-rcache could not be built. The lines above name the cause.")
        shutil.copy(PARTS / "gdal_rcache.pth", target)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", "manylinux_2_28_x86_64"


class WithLibraries(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(distclass=WithLibraries, cmdclass={"build_py": BuildWithPlugins, "bdist_wheel": WheelForAnyPython})
