// cp.async, and the matrix loads and stores between shared memory and registers.
#include "tools/ptxsim/execute/access.hpp"
#include "tools/ptxsim/execute/global_races.hpp"
#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/mbarrier.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"

namespace kernelc::ptxsim {
namespace {

struct AsyncCopy {
  Address to, from;
  uint32_t size;
};

void land(Warp& warp, const PendingCopy& copy, int lane) {
  std::byte* place = warp.block().shared(warp, lane, copy.destination[lane], copy.size);
  if (copy.size == 16) {
    std::memcpy(place, &copy.data[lane], 16);
  } else {
    std::memcpy(place, &copy.data[lane], copy.size);
  }
}

// Input 0 is the number of bytes to read; the rest are zeros.
LaneMask run_async_copy(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& [to, from, size] = instruction.detail<AsyncCopy>();
  Block& block = warp.block();
  const Targets destinations = resolve(warp, to, lanes, size, true);
  PendingCopy& copy = warp.copies.emplace_back(++warp.copies_issued, warp.pc(), size, lanes);
  copy.group = warp.copy_groups;
  Targets sources{};
  GlobalAccess global(warp, warp.access(Access::kRead, lanes));
  for_lanes(lanes, [&](int lane) {
    const uint32_t count = warp.row(instruction.inputs[0])[lane];
    if (count > size) warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "the source size exceeds the copy's size");
    if (count != 0) {
      const uint64_t address = sources.address[lane] = warp.get(from.base, lane) + from.offset;
      const std::byte* bytes = resolve_global(warp, lane, address, count);
      check_alignment(warp, lane, address, size);
      count == 16 ? std::memcpy(&copy.data[lane], bytes, 16) : std::memcpy(&copy.data[lane], bytes, count);
      global.add(lane, address, count);
      sources.global |= lane_bit(lane);
      block.counters.global_load_bytes += count;
    }
    copy.destination[lane] = destinations.address[lane];
    Access access = warp.access(Access::kWrite, lane_bit(lane));
    access.time = Access::kInFlight;
    block.record_shared(warp, lane, copy.destination[lane], size, access, warp.clock);
    if (block.completes_early()) land(warp, copy, lane);
  });
  global.finish();
  count_global(warp, sources, 0, false);
  count_shared(warp, destinations, size, PTXSIM_SHARED_CP_ASYNC);
  return 0;
}

LaneMask run_copy_commit(Warp& warp, const Instruction&, LaneMask lanes) {
  for_lanes(lanes, [&](int lane) { ++warp.copy_groups[lane]; });
  return 0;
}

void finish(Warp& warp, PendingCopy& copy, LaneMask lanes) {
  for_lanes(copy.lanes & lanes, [&](int lane) {
    land(warp, copy, lane);
    Access access = warp.access(Access::kWrite | Access::kLanding | Access::kNeedsNoFence, lane_bit(lane));
    access.pc = copy.pc;
    warp.block().record_shared(warp, lane, copy.destination[lane], copy.size, access, warp.clock);
  });
  copy.lanes &= ~lanes;
}

void forget_finished(Warp& warp) {
  while (!warp.copies.empty() && warp.copies.front().lanes == 0) warp.copies.pop_front();
}

// Input 0 is the number of groups that may stay pending.
LaneMask run_copy_wait(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const uint32_t allowed = warp.row(instruction.inputs[0])[0];
  for (PendingCopy& copy : warp.copies) {
    LaneMask due = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      due |= uint32_t{copy.group[lane] + allowed < warp.copy_groups[lane]} << lane;
    finish(warp, copy, due & lanes);
  }
  forget_finished(warp);
  return 0;
}

// Without .noinc, input 0 is 1: the arrival is first added to those that the mbarrier expects.
LaneMask run_arrive_on_finish(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for_lanes(lanes, [&](int lane) {
    Mbarrier& barrier = find_mbarrier(warp, instruction.detail<Address>(), lane);
    barrier.pending += warp.row(instruction.inputs[0])[lane];
    warp.block().complete_eventually([&warp, &barrier, lane, serial = warp.copies_issued, pc = warp.pc()] {
      for (PendingCopy& copy : warp.copies) finish(warp, copy, copy.serial <= serial ? lane_bit(lane) : 0);
      forget_finished(warp);
      warp.release_into(barrier.arriving);
      arrive(warp.block(), barrier, 1, pc);
    });
  });
  return 0;
}

void arrive_on_finish(Decoder& d) {
  d.expect("arrive");
  d.expect("b64");
  d.emit(run_arrive_on_finish, {}, {d.constant(!d.take("noinc"))}).details = d.address(0, d.take_space());
}

Slot source_size(Decoder& d, uint32_t size) {
  if (d.operand_count() == 3) return d.constant(size);
  const Variable* declared = d.symbols().declaration(d.operand(3).name);
  if (declared == nullptr || declared->type != Type::kPred) return d.source(3, Type::kU32);
  return selected(d, d.constant(0), d.constant(size), d.source(3, Type::kPred));
}

void async_copy(Decoder& d) {
  d.expect("async");
  d.count_as(PTXSIM_CONTROL);
  if (d.take("bulk")) return decode_bulk_copy(d);
  if (d.take("mbarrier")) return arrive_on_finish(d);
  enum { kCommit, kWaitGroup, kWaitAll, kThroughL1, kThroughL2 };
  const int form = d.choose({"commit_group", "wait_group", "wait_all", "ca", "cg"});
  if (form == kCommit || form == kWaitAll) d.emit(run_copy_commit);
  if (form == kWaitGroup || form == kWaitAll)
    d.emit(run_copy_wait, {}, {d.constant(form == kWaitAll ? 0 : d.literal(0))});
  if (form < kThroughL1) return;
  d.count_as(PTXSIM_MEMORY);
  take_cache_hints(d);
  if (d.take_space() != Space::kShared || d.take_space() != Space::kGlobal)
    d.refuse("cp.async copies from global to shared memory");
  const uint32_t size = d.literal(2);
  if (size != 16 && (form == kThroughL2 || (size != 4 && size != 8))) d.refuse("cp.async lacks this size");
  const AsyncCopy copy{d.address(0, Space::kShared), d.address(1, Space::kGlobal), size};
  d.emit(run_async_copy, {}, {source_size(d, size)}).details = copy;
}

constexpr int kMatrixRows = 8;
constexpr uint32_t kMatrixRowBytes = 16;
// A register holds an 8 by 8 matrix of 16-bit values, row after row across the lanes.
using Matrix = std::array<std::array<uint16_t, kMatrixRows>, kMatrixRows>;

Matrix transposed(const Matrix& matrix) {
  Matrix result;
  for (int row = 0; row < kMatrixRows; ++row) {
    for (int column = 0; column < kMatrixRows; ++column) result[column][row] = matrix[row][column];
  }
  return result;
}

struct MatrixTransfer {
  Address address;
  std::vector<Slot> registers;
  bool transpose;
};

template <bool Stores>
LaneMask run_matrix_transfer(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  const auto& [address, registers, transpose] = instruction.detail<MatrixTransfer>();
  const LaneMask rows = kAllLanes >> (kLanes - kMatrixRows * registers.size());
  const Targets targets = resolve(warp, address, rows, kMatrixRowBytes, Stores);
  if (targets.shared != rows)
    warp.fail(CUDA_ERROR_INVALID_ADDRESS_SPACE, first_lane(rows & ~targets.shared),
              "the address is not in shared memory");
  // The warp reads as one, but what it stores is not visible to its own lanes before they synchronise.
  Access access = Stores ? warp.access(Access::kWrite, kAllLanes) : warp.access(Access::kRead, 0);
  for (size_t i = 0; i < registers.size(); ++i) {
    Matrix& held = *warp.row<Matrix>(registers[i]);
    const Matrix stored = Stores && transpose ? transposed(held) : held;
    for (int row = 0; row < kMatrixRows; ++row) {
      const int lane = i * kMatrixRows + row;
      if constexpr (Stores) {
        const bool same = std::memcmp(targets.host[lane], &stored[row], kMatrixRowBytes) == 0;
        access.flags = Access::kWrite | (same ? Access::kSameValue : 0);
        std::memcpy(targets.host[lane], &stored[row], kMatrixRowBytes);
      } else {
        std::memcpy(&held[row], targets.host[lane], kMatrixRowBytes);
      }
      warp.block().record_shared(warp, lane, targets.address[lane], kMatrixRowBytes, access, warp.clock);
    }
    if (!Stores && transpose) held = transposed(held);
  }
  count_shared(warp, targets, kMatrixRowBytes, Stores ? PTXSIM_SHARED_STMATRIX : PTXSIM_SHARED_LDMATRIX);
  return 0;
}

void expect_matrix_modifiers(Decoder& d) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) d.expect(modifier);
}

void matrix_transfer(Decoder& d) {
  const bool stores = d.opcode() == "stmatrix";
  if (stores) d.require_sm(90);
  expect_matrix_modifiers(d);
  d.count_as(PTXSIM_MEMORY);
  const size_t count = 1 << d.choose({"x1", "x2", "x4"});
  const MatrixTransfer transfer{d.address(stores ? 0 : 1, d.take_space()),
                                stores ? d.sources(1, count, Type::kB32) : d.destinations(0, count, Type::kB32),
                                d.take("trans")};
  d.emit(stores ? run_matrix_transfer<true> : run_matrix_transfer<false>).details = transfer;
}

LaneMask run_move_matrix(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  *warp.row<Matrix>(instruction.result) = transposed(*warp.row<Matrix>(instruction.inputs[0]));
  return 0;
}

void move_matrix(Decoder& d) {
  expect_matrix_modifiers(d);
  d.expect("trans");
  d.emit(run_move_matrix, d.destination(0, Type::kB32), {d.source(1, Type::kB32)});
}

}  // namespace

Opcodes copy_opcodes() {
  return {
      {"cp", async_copy}, {"ldmatrix", matrix_transfer}, {"stmatrix", matrix_transfer}, {"movmatrix", move_matrix}};
}

}  // namespace kernelc::ptxsim
