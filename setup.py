"""Compile the one kernel source once for each instruction set."""

import os
import sys
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

TARGET = sysconfig.get_platform()
CHECKED = os.environ.get("FASTLRANN_BOUNDSCHECK") == "1"

if TARGET.startswith("win"):
    COMMON = ["/O2", "/DCYTHON_INLINE=__forceinline"]
    VARIANTS = {"_avx2": ["/arch:AVX2"], "_avx512": ["/arch:AVX512"]}
else:
    # Never -ffast-math: linking with it changes the whole process's floating-point mode.
    COMMON = ["-O3", "-fno-math-errno", "-fno-wrapv", "-fno-strict-aliasing"]
    # Kernels are specialised by inlining them with constant arguments.
    COMMON += ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
    AVX2 = ["-mavx2", "-mfma"]
    VARIANTS = {
        "_avx2": AVX2,
        "_avx512": [*AVX2, *(f"-mavx512{x}" for x in ("f", "dq", "vl", "bw"))],
    }

if sys.platform == "darwin":  # one compiler call may build for both Intel and Arm
    VARIANTS = {
        name: [word for flag in flags for word in ("-Xarch_x86_64", flag)]
        for name, flags in VARIANTS.items()
    }
elif not TARGET.endswith(("x86_64", "amd64")):
    VARIANTS = {}

if "FASTLRANN_VARIANTS" in os.environ:  # such as "avx2", or nothing for the baseline alone
    VARIANTS = {
        f"_{name}": VARIANTS[f"_{name}"] for name in os.environ["FASTLRANN_VARIANTS"].split()
    }

extensions = [
    Extension(
        f"fastlrann._kernels{name}",
        [f"fastlrann/_kernels{name}.pyx"],
        include_dirs=["fastlrann"],
        depends=glob("fastlrann/kernels/*"),
        extra_compile_args=COMMON + flags + os.environ.get("FASTLRANN_CFLAGS", "").split(),
    )
    for name, flags in {"": [], **VARIANTS}.items()
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/checked" if CHECKED else "build/cython",
        compiler_directives={
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    options={"build_ext": {"parallel": os.process_cpu_count()}},
)
