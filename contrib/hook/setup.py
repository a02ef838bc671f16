"""Puts the .pth file beside the module, which pyproject.toml has no way to ask for."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithPth(build_py):
    def run(self):
        super().run()
        self.copy_file("mltrain_hook.pth", self.build_lib)


setup(cmdclass={"build_py": BuildWithPth})
