"""Runs the manual's commands and examples, and follows its links.

The blocks of a page share a folder, with `examples`, `build` and a few data files in it. A block that follows
a line `<!-- needs WHAT -->` is left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tomllib

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- needs [^\n]* -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture
def shell(kernelc, monkeypatch):
    Path("examples").symlink_to(kernelc.examples)
    Path("build").symlink_to(kernelc.build)
    np.save("a.npy", np.ones((5, 40)))
    scipy.io.mmwrite("b.mtx", scipy.sparse.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(40, 40)))
    monkeypatch.setenv("PATH", f"{kernelc.binary.parent}:{Path(sys.executable).parent}", prepend=os.pathsep)

    def run(script):
        if re.search(r"sm_\d|b300|h100", script) and not (kernelc.build / "lib/libptxsim.so").exists():
            pytest.skip("this build has no CUDA plugins")
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, script + done.stderr
        return done.stdout

    return run


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_blocks_run(shell, kernelc, page):
    python = ""
    for needs, language, text in BLOCK.findall(page.read_text()):
        if needs:
            continue
        if language == "sh":
            shell(text)
        elif language == "console":
            command, shown = re.fullmatch(r"\$ (.*?[^\\])\n(.*)", text, re.DOTALL).groups()
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
            script = f"{'! ' if shown.startswith('error:') else ''}{command} 2>&1"
            assert re.search(pattern, printed := " ".join(shell(script).split())), printed
        elif language == "mlir":
            Path("model.ir").write_text(text)
            kernelc("compile", "model.ir", "--arch", "cpu")
        elif language == "cpp":
            Path("host.cpp").write_text(text)
        elif language == "toml":
            assert tomllib.loads(text)
        else:
            assert language == "python"
            python += text
    if python:
        Path("page.py").write_text(python)
        shell("python3 page.py")


@pytest.mark.unsanitized
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.ir")), ids=lambda path: path.name)
def test_an_example_runs_as_its_comment_says(shell, kernelc, example):
    """One that needs a model's weights or a user's graph is only compiled here. tests/ops runs those."""
    script = "\n".join(re.findall(r"^// {3,}(.*)", example.read_text().partition("\n!")[0], re.MULTILINE))
    assert "kernelc run" in script
    if ".safetensors" in script:
        kernelc("compile", example, "--arch", "cpu")
    else:
        shell(script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], path


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def test_the_plot_shows_the_tables_ratios():
    table = (
        (ROOT / "docs/reference/performance.md").read_text().partition("| Work | Peer |")[2].partition("\n\n")[0]
    )
    rows = [line.split("|") for line in table.splitlines()[2:]]
    ratios = [f"{float(row[column]):g}" for column in (4, 5) for row in rows if row[column].strip()]
    drawn = re.findall(r">([\d.]+)</text>", (ROOT / "docs/reference/performance.svg").read_text())
    assert ratios
    assert drawn[-len(ratios) :] == ratios, "run bench/plot.py"
