// tcgen05.mma and tcgen05.cp: what one thread asks of the tensor core. A warp's requests run in order.
//
// With cta_group::2, the even block's thread asks for both. Each block has half the rows of A and of D, and half
// the columns of B, all at the same addresses, and the even block has the first halves. Each has all of B's scales.
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/tensor/shared_operand.hpp"
#include "tools/ptxsim/isa/tensor/tensor_memory.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr size_t kPitch = TensorMemory::kColumns;

enum Kind : uint8_t { kHalf, kTensorFloat, kFp8, kInteger, kScaledFp8 };

struct TensorMma {
  Kind kind;
  Address d;
  std::optional<Address> a;  // In tensor memory.
  Slot a_descriptor, b_descriptor, form, accumulates;
  std::array<Address, 2> scales;
  std::vector<Slot> disabled_rows;
};

// The memories of the group's blocks, as one request sees them.
class Request {
 public:
  Request(Warp& warp, int lane)
      : blocks(cta_group_of(warp)),
        warp_(warp),
        lane_(lane),
        access_(
            warp.block().issue(warp.block().async.warps[warp.index()].tensor_products, warp, Access::kAsyncProxy)) {
    if (blocks.front() != &warp.block())
      warp.fail(CUDA_ERROR_NOT_SUPPORTED, lane, "a request for a pair is simulated only from its even block");
    warp.block().cluster().reach(warp, lane, blocks.back()->rank()).note_visit(warp, access_);
  }

  const std::vector<Block*> blocks;

  OperandReader shared(Block& block) const {
    return {block, warp_, lane_, TensorUnit::kTcgen05, access_, warp_.clock};
  }
  TensorAccess tensor(Block& block) const { return {block, warp_, lane_, access_, warp_.clock}; }
  uint64_t value(Slot slot) const { return warp_.get(slot, lane_); }
  TensorAddress place(const Address& address) const {
    return TensorAddress::of(value(address.base) + address.offset);
  }
  void require(bool holds, const std::string& complaint) const {
    if (!holds) warp_.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane_, complaint);
  }

  // Copies between matrix[rows][columns] and tensor memory, where each of the quarters holds as many rows.
  void move(Block& block, TensorAddress corner, uint32_t quarters, uint32_t rows, uint32_t columns,
            uint32_t* matrix, bool writes) const {
    const uint32_t rows_each = rows / quarters;
    for (uint32_t quarter = 0; quarter < quarters; ++quarter, corner.row += kQuarterRows) {
      uint32_t* words = tensor(block).touch(corner, rows_each, columns, writes);
      for (uint32_t row = 0; row < rows_each; ++row, words += kPitch, matrix += columns) {
        std::copy_n(writes ? matrix : words, columns, writes ? words : matrix);
      }
    }
  }

 private:
  Warp& warp_;
  int lane_;
  Access access_;
};

// The instruction descriptor.
class Form {
 public:
  Form(const Request& request, const TensorMma& mma)
      : request_(request), kind_(mma.kind), bits_(request.value(mma.form)) {}

  uint32_t field(int at, int width) const { return bits_ >> at & ((1U << width) - 1); }

  // Of one block's rows.
  MatrixProduct shape() const {
    const int blocks = request_.blocks.size();
    MatrixProduct shape{static_cast<int>(field(24, 5) * 16) / blocks, static_cast<int>(field(17, 6) * 8),
                        kMaxProductWords, input(7), input(10)};
    const bool scaled = kind_ == kScaledFp8;
    require(shape.m == 128 || (shape.m == 64 && !scaled), "M");
    const bool transposes_bytes = bytes_of(shape.b_type) == 1 && field(16, 1) != 0;
    const bool doubles_step = transposes_bytes || (kind_ == kInteger && (shape.n > 32 || blocks == 2));
    require(shape.n != 0 && shape.n <= kMaxProductSide && shape.n % ((doubles_step ? 16 : 8) * blocks) == 0, "N");
    require(field(23, 1) == uint32_t{scaled}, "scale type");
    require(scaled || field(4, 2) == (kind_ == kInteger ? 2U : 1U), "accumulator type");
    require(field(0, 3) == 0 && field(6, 1) == 0 && field(scaled ? 31 : 29, 3) == 0, "sparsity or reserved bit");
    require(field(kind_ == kInteger ? 13 : 3, kind_ == kInteger ? 2 : 1) == 0, "negation or saturation");
    shape.saturate = field(3, 1) != 0;
    shape.accumulation = accumulation_of(TensorUnit::kTcgen05, 100, shape.a_type);
    return shape;
  }

 private:
  void require(bool holds, const char* what) const {
    if (holds) return;
    request_.require(false,
                     fmt::format("the instruction descriptor {:#x} has an invalid or unsimulated {}", bits_, what));
  }

  Type input(int at) const {
    const uint32_t code = field(at, 3);
    require(kind_ == kTensorFloat ? code == 2 : code < 2, "operand type");
    if (kind_ == kTensorFloat) return Type::kTf32;
    if (kind_ == kHalf) return code == 0 ? Type::kF16 : Type::kBf16;
    if (kind_ == kInteger) return code == 0 ? Type::kU8 : Type::kS8;
    return code == 0 ? Type::kE4m3 : Type::kE5m2;
  }

  const Request& request_;
  Kind kind_;
  uint32_t bits_;
};

// Scale i is one byte of row i % 32 and column i / 32, and all four quarters must hold it.
void read_scales(const Request& request, Block& block, const Address& address, uint32_t byte, uint32_t count,
                 uint8_t* scales) {
  const uint32_t* words = request.tensor(block).touch({0, request.place(address).column}, TensorMemory::kRows,
                                                      round_up(count, kQuarterRows) / kQuarterRows, false);
  for (uint32_t i = 0; i < count; ++i) {
    const auto in_quarter = [&](size_t quarter) -> uint8_t {
      return words[(quarter * kQuarterRows + i % kQuarterRows) * kPitch + i / kQuarterRows] >> (8 * byte);
    };
    scales[i] = in_quarter(0);
    if (in_quarter(1) != scales[i] || in_quarter(2) != scales[i] || in_quarter(3) != scales[i]) {
      request.require(false, "the block scales differ between the four quarters of tensor memory");
    }
  }
}

// Multiplies one block's rows by `product.b`, in `quarters` quarters of its tensor memory from that row on.
void multiply_rows(const Request& request, const TensorMma& mma, const Form& form, MatrixProduct product,
                   Block& block, uint32_t first_row, uint32_t quarters) {
  alignas(32) uint32_t a[TensorMemory::kRows * kMaxProductWords], c[TensorMemory::kRows * kMaxProductSide];
  uint8_t a_scales[TensorMemory::kRows], b_scales[kMaxProductSide];
  const auto move = [&](const Address& address, uint32_t columns, uint32_t* matrix, bool writes) {
    const auto [row, column] = request.place(address);
    request.move(block, {row + first_row, column}, quarters, product.m, columns, matrix, writes);
  };
  if (mma.a) {
    request.require(form.field(15, 1) == 0, "an A in tensor memory cannot be transposed");
    move(*mma.a, kMaxProductWords, a, false);
  } else {
    request.shared(block).read_a(request.value(mma.a_descriptor), form.field(15, 1) != 0, product.a_type, product.m,
                                 a);
  }
  if (form.field(13, 1) != form.field(14, 1)) negate_floats(product.a_type, a, product.m * kMaxProductWords);
  if (mma.kind == kScaledFp8) {
    read_scales(request, block, mma.scales[0], form.field(29, 2), product.m, a_scales);
    read_scales(request, block, mma.scales[1], form.field(4, 2), product.n, b_scales);
    product.a_scales = a_scales;
    product.b_scales = b_scales;
  }
  if ((request.value(mma.accumulates) & 1) != 0) {
    move(mma.d, product.n, c, false);
  } else {
    std::fill_n(c, product.m * product.n, 0);
  }
  product.a = a;
  product.c = c;
  multiply_accumulate(product);
  move(mma.d, product.n, c, true);
  block.counters.tensor_multiply_adds += product.multiply_adds();
}

void multiply(Warp& warp, int lane, const TensorMma& mma) {
  const Request request(warp, lane);
  const Form form(request, mma);
  for (const Slot mask : mma.disabled_rows)
    request.require(request.value(mask) == 0, "disabled output lanes are not simulated");
  MatrixProduct product = form.shape();
  alignas(32) uint32_t b[kMaxProductWords * kMaxProductSide];
  product.b = b;
  const size_t columns = product.n / request.blocks.size();
  const auto read_b = [&](size_t half, uint32_t* words) {
    request.shared(*request.blocks[half])
        .read_b(request.value(mma.b_descriptor), form.field(16, 1) != 0, product.b_type, columns, words, product.n);
  };
  if (request.blocks.size() == 1 || product.m == TensorMemory::kRows) {
    for (size_t half = 0; half < request.blocks.size(); ++half) read_b(half, b + half * columns);
    for (Block* block : request.blocks) multiply_rows(request, mma, form, product, *block, 0, 4);
    return;
  }
  // With 64 rows in each block of a pair, each half of the columns takes half of the lanes.
  product.n = columns;
  for (size_t half = 0; half < 2; ++half) {
    read_b(half, b);
    for (Block* block : request.blocks) multiply_rows(request, mma, form, product, *block, half * product.m, 2);
  }
}

LaneMask run_tensor_mma(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for_lanes(lanes, [&](int lane) { multiply(warp, lane, instruction.detail<TensorMma>()); });
  return 0;
}

struct TensorCopy {
  Address to;
  uint32_t rows, chunks;  // 32 rows are copied to every quarter.
};

LaneMask run_tensor_copy(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& copy = instruction.detail<TensorCopy>();
  const uint32_t columns = 4 * copy.chunks;
  for_lanes(lanes, [&](int lane) {
    const Request request(warp, lane);
    uint32_t words[TensorMemory::kRows * kMaxProductWords];
    for (Block* block : request.blocks) {
      request.shared(*block).read_k_major(request.value(instruction.inputs[0]), copy.rows, copy.chunks, words);
      for (size_t row = copy.rows; row < TensorMemory::kRows; row += copy.rows)
        std::copy_n(words, copy.rows * columns, words + row * columns);
      request.move(*block, request.place(copy.to), 4, TensorMemory::kRows, columns, words, true);
    }
  });
  return 0;
}

}  // namespace

void decode_tcgen05_mma(Decoder& d) {
  const size_t blocks = d.take_cta_group();
  TensorMma mma{
      static_cast<Kind>(d.choose({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4"})),
      d.address(0, Space::kGeneric)};
  if (mma.kind == kInteger && (d.target().sm != 100 || d.target().suffix != 'a'))
    d.refuse("kind::i8 needs the target sm_100a");
  if (d.operand(1).kind == Operand::kAddress) {
    mma.a = d.address(1, Space::kGeneric);
  } else {
    mma.a_descriptor = d.source(1, Type::kB64);
  }
  mma.b_descriptor = d.source(2, Type::kB64);
  mma.form = d.source(3, Type::kB32);
  size_t next = 4;
  if (mma.kind == kScaledFp8) {
    d.expect("block_scale");
    d.take_any({"scale_vec::1X", "block32"});
    for (Address& scale : mma.scales) scale = d.address(next++, Space::kGeneric);
  } else if (d.operand(next).kind == Operand::kVector) {
    mma.disabled_rows = d.sources(next++, 4 * blocks, Type::kB32);
  }
  mma.accumulates = d.source(next, Type::kPred);
  d.count_as(PTXSIM_TENSOR);
  d.emit(run_tensor_mma).details = mma;
}

void decode_tcgen05_copy(Decoder& d) {
  d.take_cta_group();
  const int shape = d.choose({"32x128b", "128x128b", "128x256b"});
  if (shape == 0) d.expect("warpx4");
  d.count_as(PTXSIM_MEMORY);
  const TensorCopy copy{d.address(0, Space::kGeneric), shape == 0 ? kQuarterRows : TensorMemory::kRows,
                        shape == 2 ? 2U : 1U};
  d.emit(run_tensor_copy, {}, {d.source(1, Type::kB64)}).details = copy;
}

}  // namespace kernelc::ptxsim
