"""Compiles kernels with Triton, without a GPU, for the simulator to run.

For each kernel it writes NAME.ptx, and NAME.txt with its symbol, its threads and its bytes of shared memory.
The swizzle and the box of each tensor map follow, a line each.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from gluon_kernels import paired_gemm, stored_gemm, stored_scaled_gemm
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

TILE = 128


@triton.jit
def pointer_gemm(a, b, c, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr, B_IS_K_MAJOR: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, k, DEPTH):
        depth = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows[:, None] * k + depth[None, :], depth[None, :] < k, 0.0)
        offsets = columns[None, :] * k + depth[:, None] if B_IS_K_MAJOR else depth[:, None] * n + columns[None, :]
        right = tl.load(b + offsets, depth[:, None] < k, 0.0)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


@triton.jit
def tma_gemm(a, b, c, k, TILE: tl.constexpr, DEPTH: tl.constexpr, SPECIALISE: tl.constexpr):
    row = tl.program_id(0) * TILE
    column = tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), c.dtype)
    for start in tl.range(0, k, DEPTH, warp_specialize=SPECIALISE):
        total = tl.dot(a.load([row, start]), b.load([column, start]).T, total, out_dtype=c.dtype)
    c.store([row, column], total)


@triton.jit
def boxed_gemm(a, b, c, k, DEPTH: tl.constexpr):
    """The 128 rows of a tile span two or three axes of a and of c. The tile is 256 wide, and c has 16 bits."""
    rank: tl.constexpr = len(a.block_shape)
    first = 2 * tl.program_id(0)
    total = tl.zeros((128, 256), tl.float32)
    for start in range(0, k, DEPTH):
        left = a.load([first, 0, start]) if rank == 3 else a.load([first, 0, 0, start])
        total = tl.dot(left.reshape(128, DEPTH), b.load([0, start]).T, total)
    box = total.to(c.dtype).reshape(c.block_shape)
    if rank == 3:
        c.store([first, 0, 0], box)
    else:
        c.store([first, 0, 0, 0], box)


@triton.jit
def computed_gemm(a, b, c, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """It doubles a on the way, so the product takes A from registers."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        depth = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows[:, None] * k + depth[None, :], depth[None, :] < k, 0.0)
        right = tl.load(b + columns[None, :] * k + depth[:, None], depth[:, None] < k, 0.0)
        total = tl.dot((2 * left.to(tl.float32)).to(left.dtype), right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total / 2)


@triton.jit
def scaled_gemm(a, b, c, a_scales, b_scales, n, k, TILE: tl.constexpr):
    """The scales are in tiles of 128 rows by 4 blocks, as tcgen05.cp takes them."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        depth = start + tl.arange(0, TILE)
        left = tl.load(a + rows[:, None] * k + depth[None, :])
        right = tl.load(b + columns[None, :] * k + depth[:, None])
        tile = tl.arange(0, 32)[:, None] * 16 + tl.arange(0, 16)[None, :] + start * 4
        left_scales = tl.load(a_scales + tl.program_id(0) * k * 4 + tile).reshape(32, 4, 4).trans(1, 0, 2)
        right_scales = tl.load(b_scales + tl.program_id(1) * k * 4 + tile).reshape(32, 4, 4).trans(1, 0, 2)
        total = tl.dot_scaled(
            left, left_scales.reshape(TILE, 4), "e4m3", right, right_scales.reshape(TILE, 4), "e4m3", total
        )
    tl.store(c + rows[:, None] * n + columns[None, :], total)


@triton.jit
def attention(q, k, v, out, length, TILE: tl.constexpr):
    """Softmax in base 2 over heads of 64. Its second product takes A from registers or tensor memory."""
    rows = tl.arange(0, TILE)[:, None] * 64 + tl.arange(0, 64)[None, :]
    queries = tl.load(q + rows)
    largest = tl.full((TILE,), -1e30, tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, 64), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.load(k + start * 64 + rows).T)
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        shrink = tl.exp2(largest - new_largest)
        weights = tl.exp2(scores - new_largest[:, None])
        weight = weight * shrink + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(v + start * 64 + rows), total * shrink[:, None])
        largest = new_largest
    tl.store(out + rows, total / weight[:, None])


@triton.jit
def link(x, y, waits, TILE: tl.constexpr):
    """One of a chain of dependent launches. It adds the largest value to each."""
    gdc_launch_dependents()
    if waits:
        gdc_wait()
    values = tl.load(x + tl.arange(0, TILE))
    tl.store(y + tl.arange(0, TILE), values + tl.max(values))


# The tests' name for each format: Triton's name, its bytes, and its accumulator.
FORMATS = {
    "s8": ("i8", 1, "i32"),
    "e4m3": ("fp8e4nv", 1, "fp32"),
    "e5m2": ("fp8e5", 1, "fp32"),
    "fp16": ("fp16", 2, "fp32"),
    "bf16": ("bf16", 2, "fp32"),
    "tf32": ("fp32", 4, "fp32"),
}


def describe(style, format_name):
    """Returns a style's kernel, the types of its arguments, and its constants."""
    element, size, accumulator = FORMATS[format_name]
    depth = 128 // size
    if style in ("pointer", "transposed"):
        types = [f"*{element}", f"*{element}", f"*{accumulator}", "i32", "i32"]
        return pointer_gemm, types, [TILE, depth, style == "pointer"]
    if style in ("stored", "paired"):
        return stored_gemm if style == "stored" else paired_gemm, [f"*{element}", f"*{element}", "*fp32"], []
    if style == "storedscaled":
        return stored_scaled_gemm, [f"*{element}", f"*{element}", "*fp32", "*u8", "*u8"], []
    if style == "link":
        return link, ["*fp32", "*fp32", "i32"], [TILE]
    if style == "computed":
        return computed_gemm, [f"*{element}", f"*{element}", "*fp32", "i32", "i32"], [TILE, depth]
    if style in ("rank3", "rank4"):
        rows = "2,64" if style == "rank3" else "2,2,32"
        boxes = [f"{element}[{rows},{depth}]", f"{element}[256,{depth}]", f"fp16[{rows},256]"]
        return boxed_gemm, [f"tensordesc<{box}>" for box in boxes] + ["i32"], [depth]
    if style in ("tma", "specialised"):
        operand = f"tensordesc<{element}[{TILE},{depth}]>"
        types = [operand, operand, f"tensordesc<{accumulator}[{TILE},{TILE}]>", "i32"]
        return tma_gemm, types, [TILE, depth, style == "specialised"]
    if style == "scaled":
        return scaled_gemm, [f"*{element}", f"*{element}", "*fp32", "*u8", "*u8", "i32", "i32"], [TILE]
    return attention, ["*fp16", "*fp16", "*fp16", "*fp32", "i32"], [TILE]


def write_kernel(path):
    """The path's name is STYLE_FORMAT_SM."""
    style, format_name, sm = path.name.split("_")
    kernel, types, constants = describe(style, format_name)
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index, kind in enumerate(types) if "tensordesc" not in kind}
    source = (GluonASTSource if kernel.is_gluon() else ASTSource)(
        kernel, signature, dict(zip(kernel.arg_names[len(types) :], constants, strict=True)), aligned
    )
    options = {"num_warps": 8 if "rank" in style else 4, "num_ctas": 2 if style == "paired" else 1}
    # Pipelined, this one reloads A's registers while a wgmma reads them, which the PTX manual forbids.
    options["num_stages"] = 1 if style == "rank3" else 3
    compiled = triton.compile(source, GPUTarget("cuda", int(sm), 32), options)
    path.with_suffix(".ptx").write_text(compiled.asm["ptx"])
    lines = [[compiled.name, 32 * compiled.metadata.num_warps, compiled.metadata.shared]]
    lines += [[each["swizzle"], *each["block_size"]] for each in compiled.metadata.tensordesc_meta or []]
    path.with_suffix(".txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        write_kernel(Path(argument))
