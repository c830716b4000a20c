"""For pip: run the CMake build that colcon runs, and package the messages that it generates."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()


class WithDataFiles(Distribution):
    def has_data_files(self) -> bool:
        return True  # They are known only once CMake has run.

    has_data = has_data_files  # the name that an editable install asks for


class BuildMessages(build_ext):
    def run(self) -> None:
        prefix = Path(self.build_temp, "install").resolve()
        shutil.rmtree(prefix, ignore_errors=True)
        with tempfile.TemporaryDirectory() as build:
            run_cmake(build, prefix)
        generated = next(prefix.glob("**/*-packages/purse_ros"))
        package = (ROOT if self.editable_mode else Path(self.build_lib)) / "purse_ros"
        for name in ("msg", "srv"):
            shutil.rmtree(package / name, ignore_errors=True)
            shutil.copytree(
                generated / name, package / name, ignore=shutil.ignore_patterns("*.c", "__pycache__")
            )
        for library in generated.glob("*.so"):
            (package / library.name).unlink(missing_ok=True)
            shutil.copy(library, package)
        patterns = (
            "include/**/*",
            "lib/*.so",
            "lib/purse_ros/*",
            "share/ament_index/**/*",
            "share/purse_ros/**/*",
        )
        self.distribution.data_files = [
            (str(path.parent.relative_to(prefix)), [os.path.relpath(path)])
            for pattern in patterns
            for path in prefix.glob(pattern)
            if path.is_file() and "parent_prefix_path" not in path.parts
        ]

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


def run_cmake(build: str, prefix: Path) -> None:
    # The generators are in pip's build environment, at <ros>/lib/python3.x/site-packages/ament_package.
    ros = Path(importlib.util.find_spec("ament_package").origin).parents[4]
    environment = {**os.environ, "AMENT_PREFIX_PATH": str(ros), "CMAKE_PREFIX_PATH": str(ros)}
    options = {
        "BUILD_TESTING": "OFF",
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": prefix,
        "PYTHON_EXECUTABLE": sys.executable,
        "Python3_EXECUTABLE": sys.executable,
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(
        ["cmake", "-G", "Ninja", "-S", ROOT, "-B", build, *definitions], env=environment, check=True
    )
    subprocess.run(["cmake", "--build", build, "--target", "install"], env=environment, check=True)


setup(
    distclass=WithDataFiles,
    ext_modules=[Extension("purse_ros.messages", sources=[])],
    cmdclass={"build_ext": BuildMessages},
)
