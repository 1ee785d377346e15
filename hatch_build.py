"""Compiles spectgrade/kernels into a shared library, whenever a wheel is built or installed."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELS = Path("spectgrade/kernels")
SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
# Without fused multiply-adds, every processor rounds alike.
FLAGS = ("-std=c11", "-O3", "-shared", "-fPIC", "-ffp-contract=off", "-fno-trapping-math")
ZIG = (sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline")


def system_compiler() -> list[str]:
    """GCC or Clang, if there is one."""
    command = shlex.split(os.environ.get("CC", "cc"))
    return command if command and shutil.which(command[0]) else []


class CompileKernels(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """A machine without a compiler gets one from PyPI, for the build alone."""
        return [] if system_compiler() else ["ziglang>=0.13"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # In a folder of its own, or tools that walk the package would take it for a module.
        library = KERNELS / "compiled" / f"kernels{SUFFIX}"
        Path(self.root, library.parent).mkdir(exist_ok=True)
        sources = sorted(Path(self.root, KERNELS).glob("*.c"))
        command = [*(system_compiler() or ZIG), *FLAGS, *sources, "-o", library]
        subprocess.run(command, cwd=self.root, check=True)
        # The library is plain C, so one wheel serves every version of Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(library.as_posix())
