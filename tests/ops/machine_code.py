"""The SASS that a kernel executes, estimated without a GPU.

The simulator counts how often warps reach each line of PTX, and a CUBIN says which line each instruction came from.
As a script, it lists each kernel's blocks that ran:

    PTXSIM_PROFILE=profile.json kernelc run model.kcb INPUTS... --backend sim:sm_90
    python tests/ops/machine_code.py model.kcb profile.json
"""

import functools
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

# ptxas moves arithmetic into and out of loops, but these stay where the PTX has them.
ANCHORS = re.compile(r"ST[GS]|LD[GS]|LDTM|ATOM|RED\b|SHFL|BAR\b|UTMA|\w*MMA\b")
# What ptxas adds for rare operands of a division or a square root.
SLOW_PATHS = re.compile(r"CALL.*__(internal|cuda)_")
# These take the line of whatever stands before them.
WITHOUT_A_LINE = re.compile(r"BSYNC|WARPSYNC|NOP")
# A block of so few instructions may have only misleading lines.
FEW = 3


@dataclass
class Instruction:
    address: str
    text: str  # without its predicate
    is_predicated: bool
    ptx_line: int
    source: str  # "file:line" of the statement, and of each call that was inlined to reach it

    def is_a(self, pattern):
        return re.match(pattern, self.text) is not None

    def registers(self):
        return re.findall(r"\bR\d+\b", self.text)


@dataclass(eq=False)
class Block:
    labels: list[str] = field(default_factory=list)
    code: list[Instruction] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list, repr=False)
    predecessors: list["Block"] = field(default_factory=list, repr=False)
    runs: float = 0  # by all warps together


def nvdisasm():
    (program,) = (file for file in metadata.files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    return program.locate()


@functools.cache
def sections_of(cubin):
    """The listing of each kernel, by its symbol."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        options = ["--print-code", "--print-line-info-ptx", "--print-line-info-inline"]
        listing = subprocess.run([nvdisasm(), *options, file.name], capture_output=True, text=True, check=True)
    parts = re.split(r"^\.text\.(\S+):$", listing.stdout, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def blocks_of(listing):
    blocks, ptx_line, source, places = [Block()], 0, "", []
    for line in listing.splitlines():
        if place := re.match(r'\s*//## File "(?:.*?/)??([^/"]+)", line (\d+)', line):
            if place[1] == ".nv_debug_ptx_txt":
                ptx_line = int(place[2])
            else:
                places.append(f"{place[1]}:{place[2]}")
        elif label := re.fullmatch(r"(\S+):", line):
            if blocks[-1].code:
                blocks.append(Block())
            blocks[-1].labels.append(label[1])
        elif found := re.match(r"\s*/\*([0-9a-f]+)\*/\s+(@!?U?P\w+ )?(.*?)\s*;", line):
            source, places = " ".join(places) or source, []
            blocks[-1].code.append(Instruction(found[1], found[3], bool(found[2]), ptx_line, source))
            if blocks[-1].code[-1].is_a(r"BRA|BRX|EXIT|RET|CALL"):
                blocks.append(Block())
    return [block for block in blocks if block.code]


def link(blocks):
    """Leaves out the edges to ptxas's own rare paths."""
    labelled = {label: block for block in blocks for label in block.labels}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        last = block.code[-1]
        if last.is_a(r"BRA(?!\.DIV)|BRX|CALL") and not last.is_a(SLOW_PATHS):
            block.successors += [labelled[name] for name in re.findall(r"[.$\w]+", last.text) if name in labelled]
        always_leaves = last.is_a(r"BRA `|BRX|EXIT$|RET") and not last.is_predicated
        if following and not always_leaves:
            block.successors.append(following)
        for successor in block.successors:
            successor.predecessors.append(block)


def in_flow_order(entry):
    """The blocks that can be reached, each after its predecessors but for those that loop back to it."""
    finished, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        block, rest = stack[-1]
        successor = next((each for each in rest if each not in seen), None)
        if successor is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(successor)
            stack.append((successor, iter(successor.successors)))
    return finished[::-1]


def estimate_runs(block, visits, most):
    """Sets the block's runs, given the most that can reach it. Gives the most that can leave it."""
    anchors = Counter(each.ptx_line for each in block.code if each.is_a(ANCHORS))
    lines = [each.ptx_line for each in block.code if not each.is_a(WITHOUT_A_LINE)]
    if block.code[-1].is_a(SLOW_PATHS):
        return most
    # How often a warp asks again whether a barrier is complete depends on time, so only the first try counts.
    if block in block.successors and len(block.code) <= FEW and block.code[0].is_a("SYNCS|YIELD"):
        return 0
    if anchors:
        # Where ptxas has unrolled a loop, its lines come several times.
        block.runs = max(visits.get(line, 0) / copies for line, copies in anchors.items())
    elif lines:
        # What was lifted out of a loop runs no more often than the code before it.
        block.runs = min(most, statistics.median_high(visits.get(line, 0) for line in lines))
    return block.runs if anchors or len(lines) > FEW else most


class Code:
    """Some of a kernel's instructions, each with the number of times that a warp executes it."""

    def __init__(self, blocks, keeps=lambda _: True):
        self.blocks = blocks
        self.executed = [(each, block.runs) for block in blocks if block.runs for each in block.code if keeps(each)]

    def count(self, pattern=""):
        return sum(runs for each, runs in self.executed if each.is_a(pattern))

    def written_in(self, pattern):
        """What came from a file that matches, or from a function that such a file calls."""
        return Code(self.blocks, lambda each: re.search(pattern, each.source))

    def most_loads_in_flight(self):
        pending, most = set(), 0
        for each, _ in sorted(self.executed, key=lambda pair: int(pair[0].address, 16)):
            registers = each.registers()
            if pending.intersection(registers[1:]):
                pending.clear()
            if each.is_a(r"LDG\b"):
                pending.add(registers[0])
                most = max(most, len(pending))
        return most


class Kernel(Code):
    def __init__(self, symbol, listing, visits):
        self.symbol = symbol
        blocks = blocks_of(listing)
        link(blocks)
        order = in_flow_order(blocks[0])
        rank = {block: place for place, block in enumerate(order)}
        self.back_edges, leaving = {}, {}
        for block in order:
            sources = [each for each in block.predecessors if each in rank]
            if tails := [each for each in sources if rank[each] >= rank[block]]:
                self.back_edges[block] = tails
            most = math.inf if tails or not sources else sum(leaving[each] for each in sources)
            leaving[block] = estimate_runs(block, visits, most)
        super().__init__(order)

    def loops(self):
        for header, tails in self.back_edges.items():
            body, open_ends = {header}, list(tails)
            while open_ends:
                if (block := open_ends.pop()) not in body:
                    body.add(block)
                    open_ends += block.predecessors
            yield Code([block for block in self.blocks if block in body])

    def loop_with(self, pattern):
        """The innermost loop that executes more than half of the instructions that match."""
        hot = [loop for loop in self.loops() if 2 * loop.count(pattern) > self.count(pattern)]
        return min(hot, key=lambda loop: len(loop.blocks))


def kernels_that_ran(bundle_path, profile_path):
    kernels = []
    with zipfile.ZipFile(bundle_path) as bundle:
        ptx = {name: bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".ptx")}
        for entry in json.loads(Path(profile_path).read_text()):
            # Generated kernels of different units have the same symbol.
            symbol, size = entry["kernel"], entry["ptx_bytes"]
            unit = next(name for name, text in ptx.items() if symbol in text and len(text) == size)
            sections = sections_of(bundle.read(unit.removesuffix("ptx") + "cubin"))
            kernels.append(Kernel(symbol, sections[symbol], dict(entry["visits"])))
    return kernels


if __name__ == "__main__":
    for kernel in kernels_that_ran(*sys.argv[1:]):
        print(f"{kernel.symbol}: {kernel.count():,.0f} warp instructions")
        for block in kernel.blocks:
            if len(block.code) * block.runs >= kernel.count() / 200:
                place = Counter(each.source.partition(" ")[0] for each in block.code).most_common(1)[0][0]
                print(f"  {block.code[0].address}: {len(block.code):5} long, {block.runs:9,.0f} runs  {place}")
