import re
from pathlib import Path

import pytest


@pytest.fixture
def toy(kernelc, monkeypatch):
    """Installs a library of the build under the example plugin's manifest, and gives that manifest."""

    def install(change="", library="tests/plugins/libaltered_toy.so"):
        manifest = Path("plugins/toy.toml").absolute()
        manifest.parent.mkdir(exist_ok=True)
        example = (kernelc.examples / "plugin/toy.toml").read_text()
        manifest.write_text(re.sub("library = .*", f"library = '{kernelc.build / library}'", example))
        monkeypatch.setenv("TOY_CHANGE", change)
        monkeypatch.setenv("KERNELC_PLUGIN_PATH", str(manifest.parent))
        return manifest

    return install
