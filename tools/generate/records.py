"""Loads TableGen records through `llvm-tblgen --dump-json`, and writes generated files."""

import json
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Dag:
    """`(operator value:$name, ...)`. An argument with no name has None for it."""

    operator: Any
    arguments: list[tuple[Any, str | None]]


class Record:
    """A `def`. `record["field"]` gives a Record, a Dag, a list, a string, an integer, or None for `?`."""

    def __init__(self, name: str, dump: dict[str, Any]) -> None:
        self.name = name
        self._dump = dump
        self._fields: dict[str, Any] = dump[name]
        # TableGen gives only the name of the file, without its folder.
        file, _, line = self._fields["!locs"][0].rpartition(":")
        self.file_name: str = file
        self.line = int(line)

    def __getitem__(self, field: str) -> Any:
        return self._resolve(self._fields[field])

    def get(self, field: str) -> Any:
        return self._resolve(self._fields.get(field))

    def text(self, field: str) -> str:
        """A string or a `[{ }]` block, without its indentation."""
        return textwrap.dedent(self._fields[field] or "").strip()

    def is_a(self, superclass: str) -> bool:
        return superclass in self._fields["!superclasses"]

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._resolve(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value["kind"] == "def":
            return Record(value["def"], self._dump)
        if value["kind"] == "dag":
            return Dag(
                self._resolve(value["operator"]), [(self._resolve(item), name) for item, name in value["args"]]
            )
        return value["printable"]


class Records:
    """All that some .td files define. Includes are looked for below the repository's root and in `include_dirs`."""

    def __init__(self, tblgen: str, files: Iterable[Path], include_dirs: Iterable[Path] = ()) -> None:
        source = "".join(f'include "{file.resolve()}"\n' for file in files)
        command = [tblgen, "--dump-json", *(f"-I{folder}" for folder in (ROOT, *include_dirs))]
        result = subprocess.run(command, input=source, stdout=subprocess.PIPE, encoding="utf-8", check=False)
        if result.returncode != 0:
            fail(f"{tblgen} failed")
        self._dump: dict[str, Any] = json.loads(result.stdout)

    def of_class(self, superclass: str) -> list[Record]:
        """Sorted by the name of the file, and then by the line."""
        found = [Record(name, self._dump) for name in self._dump["!instanceof"].get(superclass, [])]
        return sorted(found, key=lambda record: (record.file_name, record.line))


def fail(message: str) -> NoReturn:
    sys.exit(f"error: {message}")


def write_if_changed(path: Path, text: str) -> None:
    """An unchanged file keeps its time, so that nothing that includes it is compiled again."""
    if path.exists() and path.read_text(encoding="utf-8") == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
