// wgmma and setmaxnreg.
//
// A product is computed when the last of its four warps issues it. That cannot be told from computing it later,
// since its registers are held and its reads of shared memory stay unfinished until a wait covers them.
#include <charconv>

#include "tools/ptxsim/device/architecture.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/tensor/fragments.hpp"
#include "tools/ptxsim/isa/tensor/shared_operand.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr int kGroupWarps = 4;
constexpr int kWarpRows = 16;
constexpr int kGroupRows = kGroupWarps * kWarpRows;

struct Wgmma {
  MatrixProduct shape;
  std::vector<Slot> d, a;  // `a` is empty if A is in shared memory.
  Slot a_descriptor, b_descriptor, accumulates;
  bool negates = false, a_transposed = false, b_transposed = false;
};

WgmmaState& state_of(Warp& warp) {
  WgmmaState& state = warp.block().async.warps[warp.index()].wgmma;
  state.registers.resize(warp.block().program().register_rows);
  return state;
}

Warpgroup& group_of(Warp& warp) { return warp.block().async.warpgroups[warp.index() / kGroupWarps]; }

void hold_registers(Warp& warp, const Wgmma& wgmma, uint32_t serial) {
  WgmmaState& state = state_of(warp);
  for (const std::vector<Slot>* slots : {&wgmma.d, &wgmma.a}) {
    for (const Slot slot : *slots) {
      WgmmaState::Register& held = state.registers[slot.row];
      if (held.touched_in == state.fences) {
        warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0,
                  "missing wgmma.fence between this wgmma and an earlier use of its registers");
      }
      (slots == &wgmma.d ? held.written_by : held.read_by) = serial;
    }
  }
}

class GroupProduct {
 public:
  GroupProduct(Warp& last, const Wgmma& wgmma)
      : block_(last.block()), first_(last.index() / kGroupWarps * kGroupWarps), wgmma_(wgmma) {}

  void run(const Access& access) {
    const Clock known = common_knowledge();
    const OperandReader reader{block_, member(0), 0, TensorUnit::kWgmma, access, known};
    MatrixProduct product = wgmma_.shape;
    const size_t warp_entries = size_t{kWarpRows} * product.n;
    const bool accumulates = (uniform(wgmma_.accumulates) & 1) != 0;
    if (wgmma_.a.empty())
      reader.read_a(uniform(wgmma_.a_descriptor), wgmma_.a_transposed, product.a_type, kGroupRows, a_);
    reader.read_b(uniform(wgmma_.b_descriptor), wgmma_.b_transposed, product.b_type, product.n, b_, product.n);
    if (!accumulates) std::fill_n(c_, kGroupWarps * warp_entries, 0);
    for (size_t i = 0; i < kGroupWarps; ++i) {
      hold_registers(member(i), wgmma_, access.time);
      read_a_fragment(member(i), wgmma_.a, a_ + i * kWarpRows * kMaxProductWords);
      if (accumulates) move_c_fragment<false>(member(i), wgmma_.d, c_ + i * warp_entries, product.n);
    }
    if (wgmma_.negates) negate_floats(product.a_type, a_, kGroupRows * kMaxProductWords);
    product.a = a_;
    product.b = b_;
    product.c = c_;
    multiply_accumulate(product);
    for (size_t i = 0; i < kGroupWarps; ++i)
      move_c_fragment<true>(member(i), wgmma_.d, c_ + i * warp_entries, product.n);
    block_.counters.tensor_multiply_adds += product.multiply_adds();
  }

 private:
  Warp& member(size_t index) const { return block_.warps()[first_ + index]; }

  // The operands must be ready as far as each of the four warps knows.
  Clock common_knowledge() const {
    Clock known = member(0).clock;
    for (int i = 1; i < kGroupWarps; ++i) {
      std::ranges::transform(known, member(i).clock, known.begin(),
                             [](uint32_t a, uint32_t b) { return std::min(a, b); });
    }
    return known;
  }

  uint64_t uniform(Slot slot) const {
    for (int i = 0; i < kGroupWarps; ++i) {
      if (member(i).uniform(slot, kAllLanes) != member(0).get(slot, 0)) {
        member(i).fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "an operand of wgmma differs within the warpgroup");
      }
    }
    return member(0).get(slot, 0);
  }

  Block& block_;
  int first_;
  const Wgmma& wgmma_;
  alignas(32) uint32_t a_[kGroupRows * kMaxProductWords], b_[kMaxProductWords * kMaxProductSide],
      c_[kGroupRows * kMaxProductSide];
};

LaneMask run_product(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  Warpgroup& group = group_of(warp);
  const uint32_t self = 1U << (warp.index() % kGroupWarps);
  if (((group.released | group.arrived) & self) == 0) {
    if (group.arrived != 0 && group.pc != warp.pc()) {
      warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "the warps of a warpgroup are at different wgmma instructions");
    }
    group.pc = warp.pc();
    group.arrived |= self;
    warp.block().note_progress();
    if (std::popcount(group.arrived) == kGroupWarps) {
      GroupProduct(warp, instruction.detail<Wgmma>())
          .run(warp.block().issue(group.stream, warp, Access::kAsyncProxy));
      group.released = std::exchange(group.arrived, 0);
    }
  }
  if ((group.released & self) == 0) return lanes;
  group.released &= ~self;
  return 0;
}

enum Step : uint32_t { kFence, kCommit, kWait };

// Inputs: the step, and the number of groups that a wait leaves pending.
LaneMask run_step(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  WgmmaState& state = state_of(warp);
  const Stream& stream = group_of(warp).stream;
  const uint32_t step = warp.row(instruction.inputs[0])[0];
  if (step == kFence) ++state.fences;
  if (step == kCommit) state.groups.ends.push_back(stream.issued);
  if (step == kWait) {
    state.groups.wait(warp.row(instruction.inputs[1])[0]);
    warp.clock[stream.agent] = std::max(warp.clock[stream.agent], state.groups.finished);
  }
  return 0;
}

MatrixProduct take_shape(Decoder& d) {
  using enum Type;
  const std::string_view size = d.take_starting("m64n");
  const Type accumulator = d.take_type({kS32, kF32});
  const auto take_input = [&] {
    return accumulator == kS32 ? d.take_type({kS8, kU8}) : d.take_type({kE4m3, kE5m2, kF16, kBf16, kTf32});
  };
  MatrixProduct shape{kGroupRows, 0, kMaxProductWords, take_input(), take_input()};
  std::from_chars(size.begin(), size.end(), shape.n);
  const int step = accumulator == kS32 && shape.n > 32 ? 16 : 8;
  const bool types_agree = shape.a_type == shape.b_type || bytes_of(shape.a_type) + bytes_of(shape.b_type) == 2;
  if (size != fmt::format("{}k{}", shape.n, shape.k()) || shape.n <= 0 || shape.n > kMaxProductSide ||
      shape.n % step != 0 || !types_agree) {
    d.refuse("wgmma lacks this shape or these types");
  }
  shape.accumulation = accumulation_of(TensorUnit::kWgmma, 90, shape.a_type);
  shape.saturate = accumulator == kS32 && d.take("satfinite");
  return shape;
}

void decode_product(Decoder& d) {
  Wgmma wgmma{take_shape(d)};
  wgmma.d = d.destinations(0, wgmma.shape.n / 2, Type::kB32);
  if (d.operand(1).kind == Operand::kVector) {
    wgmma.a = d.sources(1, 4, Type::kB32);
  } else {
    wgmma.a_descriptor = d.source(1, Type::kB64);
  }
  wgmma.b_descriptor = d.source(2, Type::kB64);
  wgmma.accumulates = d.source(3, Type::kPred);
  if (is_float(wgmma.shape.a_type)) wgmma.negates = d.literal(4) != d.literal(5);
  if (bytes_of(wgmma.shape.a_type) == 2) {
    wgmma.a_transposed = wgmma.a.empty() && d.literal(6) != 0;
    wgmma.b_transposed = d.literal(wgmma.a.empty() ? 7 : 6) != 0;
  }
  d.count_as(PTXSIM_TENSOR);
  d.emit(run_product).details = wgmma;
}

void decode_wgmma(Decoder& d) {
  if (d.target().sm != 90 || d.target().suffix != 'a') d.refuse("wgmma needs the target sm_90a");
  d.expect("sync");
  d.expect("aligned");
  if (d.take("mma_async")) return decode_product(d);
  d.count_as(PTXSIM_CONTROL);
  const int step = d.choose({"fence", "commit_group", "wait_group"});
  d.emit(run_step, {}, {d.constant(step), d.constant(step == kWait ? d.literal(0) : 0)});
}

struct RegisterRequest {
  uint32_t at_launch, wanted;
  bool increases;
};

// An increase waits until other warps have given up enough.
LaneMask run_set_register_limit(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  const auto& [at_launch, wanted, increases] = instruction.detail<RegisterRequest>();
  AsyncState& async = warp.block().async;
  uint32_t& limit = async.warps[warp.index()].register_limit;
  if (limit == 0) limit = at_launch;
  if (increases ? wanted < limit : wanted > limit) {
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0,
              fmt::format("setmaxnreg goes the wrong way: the warp has {} registers", limit));
  }
  if (wanted > limit + async.spare_registers) return lanes;
  async.spare_registers += std::exchange(limit, wanted) - wanted;
  warp.block().note_progress();
  return 0;
}

// The most that ptxas can give each thread, under the kernel's launch bounds.
uint32_t registers_at_launch(Decoder& d) {
  const FunctionSyntax& kernel = d.kernel();
  if (kernel.max_registers != 0) return kernel.max_registers;
  const uint64_t threads =
      std::max(volume(kernel.max_threads), volume(kernel.required_threads)) * kernel.min_blocks;
  if (threads == 0) d.refuse("setmaxnreg needs launch bounds, or ptxas ignores it");
  return std::min<uint64_t>(kRegistersPerMultiprocessor / threads / 8 * 8, 256);
}

void set_register_limit(Decoder& d) {
  if (d.target().suffix == 0) d.refuse("setmaxnreg needs an architecture's own target, such as sm_90a");
  for (const char* modifier : {"sync", "aligned", "u32"}) d.expect(modifier);
  d.count_as(PTXSIM_CONTROL);
  const RegisterRequest request{registers_at_launch(d), static_cast<uint32_t>(d.literal(0)),
                                d.choose({"dec", "inc"}) == 1};
  if (request.wanted < 24 || request.wanted > 256 || request.wanted % 8 != 0)
    d.refuse("the count must be a multiple of 8 from 24 to 256");
  d.emit(run_set_register_limit).details = request;
}

}  // namespace

void mark_wgmma_registers(Program& program) {
  std::vector<bool> marked(program.register_rows);
  for (const Instruction& instruction : program.code) {
    if (instruction.run != run_product) continue;
    for (const Slot slot : instruction.detail<Wgmma>().d) marked[slot.row] = true;
    for (const Slot slot : instruction.detail<Wgmma>().a) marked[slot.row] = true;
  }
  const auto is_marked = [&](Slot slot) -> bool { return marked[slot.row]; };
  for (bool grew = true; std::exchange(grew, false);) {
    for (size_t pc = 0; pc < program.code.size(); ++pc) {
      const Origin& origin = program.origins[pc];
      const bool touches =
          std::ranges::any_of(origin.reads, is_marked) || std::ranges::any_of(origin.writes, is_marked);
      if (!touches || origin.opcode == "wgmma" || program.code[pc].touches_wgmma_registers) continue;
      program.code[pc].touches_wgmma_registers = grew = true;
      if (origin.opcode != "mov" || !std::ranges::any_of(origin.reads, is_marked)) continue;
      for (const Slot slot : origin.writes) marked[slot.row] = true;
    }
  }
}

// ptxas makes a mov between virtual registers vanish, so a mov only hands the hold on to its destination.
void check_wgmma_registers(Warp& warp, LaneMask lanes) {
  const Origin& origin = warp.block().program().origins[warp.pc()];
  WgmmaState& state = state_of(warp);
  if (origin.opcode == "mov") {
    const auto source = origin.reads.empty() ? WgmmaState::Register{} : state.registers[origin.reads[0].row];
    for (const Slot slot : origin.writes) state.registers[slot.row] = source;
    return;
  }
  const auto check = [&](uint32_t held_by) {
    if (held_by <= state.groups.finished) return;
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, first_lane(lanes),
              "a register is used while a wgmma that has not been waited for holds it");
  };
  for (const Slot slot : origin.reads) check(state.registers[slot.row].written_by);
  for (const Slot slot : origin.writes) {
    WgmmaState::Register& held = state.registers[slot.row];
    check(std::max(held.written_by, held.read_by));
    held.touched_in = state.fences;
  }
}

Opcodes wgmma_opcodes() { return {{"wgmma", decode_wgmma}, {"setmaxnreg", set_register_limit}}; }

}  // namespace kernelc::ptxsim
