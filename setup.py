"""Build the native kernels: a library for onnxruntime to load, which knows nothing of Python."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

NATIVE = Path("scatterfuncs/kernels/native")
# A fused multiply-add rounds differently, so with contraction the bits would depend on the processor.
GNU_FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden"]
MICROSOFT_FLAGS = ["/std:c++17", "/O2", "/EHsc", "/fp:precise"]


class BuildLibrary(build_ext):
    def get_ext_filename(self, fullname):
        return os.path.join(*fullname.split(".")) + (".dll" if os.name == "nt" else ".abi3.so")

    def get_export_symbols(self, ext):
        return []  # not PyInit

    def get_libraries(self, ext):
        return []  # not libpython

    def build_extension(self, ext):
        ext.extra_compile_args = MICROSOFT_FLAGS if self.compiler.compiler_type == "msvc" else GNU_FLAGS
        serial = self.compiler.compile

        def in_parallel(sources, **options):
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                largest_first = sorted(sources, key=os.path.getsize, reverse=True)
                return list(pool.map(lambda source: serial([source], **options)[0], largest_first))

        self.compiler.compile = in_parallel
        super().build_extension(ext)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        Extension(
            "scatterfuncs.kernels._operators",
            sources=[path.as_posix() for path in NATIVE.glob("*.cc")],
            depends=[path.as_posix() for path in NATIVE.glob("*.h")],
            optional=True,  # without a compiler, the package installs without the kernels
        )
    ],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": WheelForAnyPython},
)
