"""Kernels in Gluon, Triton's lower-level language, which reaches more of sm_100 than Triton's own choices do."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import float2, mbarrier


@gluon.jit
def places(rows: gl.constexpr, layout: gl.constexpr):
    """The offsets of a row-major tile with 128 columns."""
    first = gl.arange(0, rows, gl.SliceLayout(1, layout))[:, None] * 128
    return first + gl.arange(0, 128, gl.SliceLayout(0, layout))[None, :]


@gluon.constexpr_function
def loading_layout(blocks: int) -> gl.BlockedLayout:
    """With two blocks, each has half of the rows."""
    return gl.BlockedLayout([1, 16], [4, 8], [4, 1], [1, 0], [[1, 0]] * (blocks - 1))


@gluon.constexpr_function
def shared_layout(blocks: int) -> gl.NVMMASharedLayout:
    return gl.NVMMASharedLayout(128, 8, cga_layout=[[1, 0]] * (blocks - 1))


@gluon.constexpr_function
def barrier_layout(blocks: int) -> mbarrier.MBarrierLayout:
    return mbarrier.MBarrierLayout([[0]] * (blocks - 1))


@gluon.jit
def staged(values, rows: gl.constexpr, blocks: gl.constexpr):
    tile = gl.load(values + places(rows, loading_layout(blocks)))
    return gl.allocate_shared_memory(tile.dtype, [rows, 128], shared_layout(blocks), tile)


@gluon.jit
def ready_barrier(blocks: gl.constexpr):
    """An mbarrier for a product, whose operands are fenced too."""
    done = gl.allocate_shared_memory(gl.int64, [1], barrier_layout(blocks))
    mbarrier.init(done, count=1)
    blackwell.fence_async_shared(cluster=blocks == 2)
    return done


@gluon.jit
def multiply(left, right, sums, blocks: gl.constexpr):
    done = ready_barrier(blocks)
    blackwell.tcgen05_mma(left, right.permute((1, 0)), sums, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, phase=0)


@gluon.jit
def stored_gemm(a, b, c):
    """128 cubed in FP8, with A in tensor memory. The sums go through each operation on pairs of f32, unchanged."""
    memory: gl.constexpr = blackwell.TensorMemoryLayout((128, 128), col_stride=1)
    element: gl.constexpr = a.dtype.element_ty
    values = gl.load(a + places(128, blackwell.get_tmem_reg_layout(element, (128, 128), memory, 4)))
    left = blackwell.allocate_tensor_memory(element, (128, 128), memory, values)
    sums = blackwell.allocate_tensor_memory(gl.float32, (128, 128), memory)
    multiply(left, staged(b, 128, 1), sums, 1)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (128, 128), memory, 4)
    x = float2.pack(sums.load(layout), 1)
    same = float2.fma(x, x, x + x) - x * x - x
    gl.store(c + places(128, layout), gl.convert_layout(float2.unpack(same, 1), layout))


@gluon.jit
def stored_scales(scales):
    """From a tile of 128 rows by 4 blocks, in the order of tcgen05.cp, but through registers."""
    memory: gl.constexpr = blackwell.TensorMemoryScalesLayout()
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(gl.uint8, (128, 4), memory, 4)
    rows = gl.arange(0, 128, gl.SliceLayout(1, layout))[:, None]
    blocks = gl.arange(0, 4, gl.SliceLayout(0, layout))[None, :]
    values = gl.load(scales + rows % 32 * 16 + rows // 32 * 4 + blocks)
    return blackwell.allocate_tensor_memory(gl.uint8, (128, 4), memory, values)


@gluon.jit
def stored_scaled_gemm(a, b, c, a_scales, b_scales):
    """128 cubed in MXFP8, with A in tensor memory."""
    memory: gl.constexpr = blackwell.TensorMemoryLayout((128, 128), col_stride=1)
    element: gl.constexpr = a.dtype.element_ty
    values = gl.load(a + places(128, blackwell.get_tmem_reg_layout(element, (128, 128), memory, 4)))
    left = blackwell.allocate_tensor_memory(element, (128, 128), memory, values)
    right = staged(b, 128, 1).permute((1, 0))
    sums = blackwell.allocate_tensor_memory(gl.float32, (128, 128), memory)
    rows, columns = stored_scales(a_scales), stored_scales(b_scales)
    done = ready_barrier(1)
    blackwell.tcgen05_mma_scaled(left, right, sums, rows, columns, "e4m3", "e4m3", use_acc=False, mbarriers=[done])
    mbarrier.wait(done, phase=0)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (128, 128), memory, 4)
    gl.store(c + places(128, layout), sums.load(layout))


@gluon.jit
def paired_gemm(a, b, c):
    """256 by 128 by 128 in FP8, on a pair of blocks."""
    memory: gl.constexpr = blackwell.TensorMemoryLayout((128, 128), 1, cta_split_num=(2, 1), two_ctas=True)
    sums = blackwell.allocate_tensor_memory(gl.float32, (256, 128), memory)
    multiply(staged(a, 256, 2), staged(b, 128, 2), sums, 2)
    layout: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (256, 128), memory, 4, cga_layout=[[1, 0]])
    gl.store(c + places(256, layout), sums.load(layout))
