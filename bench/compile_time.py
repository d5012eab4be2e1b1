"""Prints how the time to compile a program, and to make its first call, grows with the number of its ops.

Time is linear if ten times the ops take about ten times as long. It is processor time, the least of several runs.
"""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

OPCODES = ("arith.addf", "arith.mulf", "arith.subf", "arith.maximumf")


def function(lines: list[str], results: list[str]) -> str:
    types = ", ".join("!m" for _ in results)
    body = "\n".join(lines)
    return f"""!m = tensor<?x?xf32>
func.func @main(%x: !m, %v0: !m) -> ({types}) {{
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%rows = tensor.dim %x, %c0 : !m
%columns = tensor.dim %x, %c1 : !m
{body}
return {", ".join(results)} : {types}
}}
"""


def chain(count: int) -> str:
    """Each op reads the one before it."""
    return function([f"%v{i + 1} = {OPCODES[i % 4]} %v{i}, %x : !m" for i in range(count)], [f"%v{count}"])


def wide(count: int) -> str:
    """Layers of 50 ops, each of which reads two of the layer before."""
    width = 50
    lines = [f"%v{i + 1} = arith.addf %v{i}, %x : !m" for i in range(width)]
    for i in range(width, count):
        first = (i // width - 1) * width + 1
        lines.append(f"%v{i + 1} = {OPCODES[i % 4]} %v{first + i % width}, %v{first + (i + 7) % width} : !m")
    return function(lines, [f"%v{count - i}" for i in range(width)])


def independent(count: int) -> str:
    """Each result is one op on the same argument, with a constant of its own."""
    lines = []
    for i in range(count):
        lines.append(f"%n{i} = arith.constant dense<{i + 2}.0> : tensor<f32>")
        lines.append(f"%b{i} = kc.broadcast %n{i}, %x : (tensor<f32>, !m) -> !m")
        lines.append(f"%r{i} = {OPCODES[i % 4]} %x, %b{i} : !m")
    return function(lines, [f"%r{i}" for i in range(count)])


def products(count: int) -> str:
    return function([f"%v{i + 1} = kc.gemm %v{i}, %x : (!m, !m) -> !m" for i in range(count)], [f"%v{count}"])


def slices(count: int) -> str:
    """Each step replaces a row by the sum of two others."""
    lines = []
    for i in range(count // 4):
        for name, source in (("a", f"%v{i}"), ("b", "%x")):
            lines.append(
                f"%{name}{i} = tensor.extract_slice {source}[{i % 4}, 0] [1, %columns] [1, 1] : !m to tensor<?xf32>"
            )
        lines.append(f"%s{i} = arith.addf %a{i}, %b{i} : tensor<?xf32>")
        lines.append(
            f"%v{i + 1} = tensor.insert_slice %s{i} into %v{i}[{(i + 1) % 4}, 0] [1, %columns] [1, 1]"
            " : tensor<?xf32> into !m"
        )
    return function(lines, [f"%v{count // 4}"])


def concats(count: int) -> str:
    """Each step appends rows to all that came before."""
    lines = [f"%v{i + 1} = tensor.concat dim(0) %v{i}, %x : (!m, !m) -> !m" for i in range(count)]
    return function(lines, [f"%v{count}"])


PROGRAMS: dict[str, Callable[[int], str]] = {
    each.__name__: each for each in (chain, wide, independent, products, slices, concats)
}


def seconds(command: list[str], repeat: int) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(repeat):
        before = spent()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(spent() - before)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    parser.add_argument("--kernelc", default="build/bin/kernelc")
    parser.add_argument("--ops", type=int, default=1000, help="in the smaller program")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    counts = (options.ops, 10 * options.ops)
    print(f"{'program':12} {'stage':8} {counts[0]:>6} ops {counts[1]:>6} ops  ratio")
    with tempfile.TemporaryDirectory() as folder:
        model, bundle = Path(folder, "model.ir"), Path(folder, "model.kcb")
        stages = {
            "compile": ["compile", str(model), "--arch=cpu", "-o", str(bundle)],
            "run": ["run", str(bundle), "random:4x4", "random:4x4", "--backend=cpu", "--threads=1"],
        }
        for name in options.programs:
            times: dict[str, list[float]] = {stage: [] for stage in stages}
            for count in counts:
                model.write_text(PROGRAMS[name](count))
                for stage, words in stages.items():
                    times[stage].append(seconds([options.kernelc, *words], options.repeat))
            for stage, (few, many) in times.items():
                print(f"{name:12} {stage:8} {few:8.2f} s {many:8.2f} s {many / few:6.1f}", flush=True)


if __name__ == "__main__":
    main()
