"""Runs clang-tidy on every file that a build compiles, and through them on the headers.

    tools/clang_tidy.py BUILD [FOLDER...]

Nearly all of clang-tidy's time goes to headers, and precompiling them doesn't help it. So a target's files are
linted in batches. Files are written to stand alone, and two may share a private name: those are linted one by one.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BATCH_SIZE = 32
COMPILE_ERROR = re.compile(r"^(\S+?):\d+:\d+: error: .*\[clang-diagnostic-error", re.MULTILINE)
# The compiler, the precompiled headers, and the files that go in and come out.
NOT_FLAGS = re.compile(r"^\S+| (-Xclang )?-include\S* (-Xclang )?\S*cmake_pch\S*| -o .*")


class Batch(NamedTuple):
    flags: str
    files: list[str]


def batches_of(build: Path, folders: list[Path]) -> list[Batch]:
    groups = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        if not file.is_relative_to(build) and any(file.is_relative_to(folder) for folder in folders):
            target = re.findall(r"CMakeFiles/([^/]*)\.dir/", entry["command"])[-1]
            groups[target, file.suffix, NOT_FLAGS.sub("", entry["command"])].append(str(file))
    batches = []
    for (_, _, flags), files in groups.items():
        count = -(-len(files) // BATCH_SIZE)
        batches += [
            Batch(flags, files[len(files) * i // count : len(files) * (i + 1) // count]) for i in range(count)
        ]
    return sorted(batches, key=lambda batch: -len(batch.files))


def run_clang_tidy(batch: Batch) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=Path(batch.files[0]).suffix) as joined:
        joined.writelines(f'#include "{file}"\n' for file in batch.files)
        joined.flush()
        command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy", joined.name, "--"]
        command += [*shlex.split(batch.flags), "-Wno-unknown-warning-option", "-ferror-limit=0"]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def findings_of(batch: Batch) -> str:
    done = run_clang_tidy(batch)
    broken = set(COMPILE_ERROR.findall(done.stdout))
    if len(batch.files) == 1 or not broken:
        return (done.stdout or f"clang-tidy failed on {batch.files}\n") if done.returncode else ""
    alone = [file for file in batch.files if file in broken] or batch.files
    rest = [file for file in batch.files if file not in alone]
    return "".join(findings_of(Batch(batch.flags, files)) for files in [*([file] for file in alone), rest] if files)


def main() -> int:
    build, *folders = (Path(word).resolve() for word in sys.argv[1:])
    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(findings_of, batches_of(build, folders or [ROOT])):
            print(findings, end="", flush=True)
            failed |= bool(findings)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
