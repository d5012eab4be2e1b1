"""What the generated pages of the manual share."""

from pathlib import Path

from records import fail


def sentences(*parts: str) -> str:
    return ". ".join(part for part in parts if part)


def since_note(since: int) -> str:
    return f"Since ABI 1.{since}" if since else ""


def table(head: list[str], rows: list[list[str]]) -> list[str]:
    if not rows:
        return []
    lines = ["| " + " | ".join(cells) + " |" for cells in (head, *rows)]
    return ["\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]])]


def with_generated_part(page: Path, marker: str, paragraphs: list[str]) -> str:
    """The whole page, with the part before the marker as it is."""
    introduction, found, _ = page.read_text("utf-8").partition(marker)
    if not found:
        fail(f"{page} lacks the line {marker.strip()}")
    return introduction + marker + "".join(f"\n{text}\n" for text in paragraphs if text)
