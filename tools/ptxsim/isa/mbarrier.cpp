// mbarriers. Their state is kept beside shared memory, which holds only a mark that shows if it was overwritten.
#include "tools/ptxsim/isa/mbarrier.hpp"

#include <cstring>

#include "tools/ptxsim/execute/cluster.hpp"
#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/ordering.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr uint64_t kMark = 0x726569727261626d;
constexpr uint32_t kBytes = sizeof kMark;
constexpr int64_t kLargestCount = (1 << 20) - 1;

void settle(Block& block, Mbarrier& barrier, uint32_t pc) {
  if (barrier.pending < 0 || std::abs(barrier.pending_bytes) > kLargestCount) {
    block.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
               fmt::format("an mbarrier's phase has {}\n  at {}",
                           barrier.pending < 0 ? "more arrivals than it expects" : "too many pending bytes",
                           block.describe(pc)));
  }
  block.note_progress();
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.completed = barrier.arriving;
}

// Returns the address.
uint32_t write_mark(Warp& warp, const Instruction& instruction, int lane, uint64_t mark, uint8_t flags) {
  const uint32_t address = shared_address(warp, instruction.detail<Address>(), lane, kBytes);
  std::memcpy(warp.block().shared(warp, lane, address, kBytes), &mark, kBytes);
  warp.block().record_shared(warp, lane, address, kBytes, warp.access(flags, lane_bit(lane)), warp.clock);
  return address;
}

void initialise(Warp& warp, const Instruction& instruction, int lane) {
  const int64_t count = warp.row(instruction.inputs[0])[lane];
  if (count < 1 || count > kLargestCount)
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "an mbarrier's count must be 1 to 2^20 - 1");
  Mbarrier& barrier = warp.block().async.mbarriers[write_mark(warp, instruction, lane, kMark, Access::kWrite)];
  barrier = {.expected = count, .pending = count, .copies = barrier.copies};
}

void invalidate(Warp& warp, const Instruction& instruction, int lane) {
  find_mbarrier(warp, instruction.detail<Address>(), lane);
  write_mark(warp, instruction, lane, 0, Access::kRead);
}

// Inputs: the arrivals, the bytes to expect first, whether the arrivals are also dropped from later phases, and
// whether the mbarrier may be another block's.
void update(Warp& warp, const Instruction& instruction, int lane) {
  const auto& address = instruction.detail<Address>();
  const bool in_cluster = warp.row(instruction.inputs[3])[lane] != 0;
  const auto [rank, offset] = cluster_address(warp, address, lane, kBytes);
  Block& block = in_cluster ? warp.block().cluster().reach(warp, lane, rank) : warp.block();
  Mbarrier& barrier = in_cluster ? find_mbarrier(warp, block, offset, lane) : find_mbarrier(warp, address, lane);
  block.note_visit(warp, warp.access(0, 0));
  const int64_t count = warp.row(instruction.inputs[0])[lane];
  warp.set(instruction.result, lane, barrier.phase);
  if (count != 0) warp.release_into(barrier.arriving);
  barrier.pending_bytes += warp.row<int32_t>(instruction.inputs[1])[lane];
  barrier.expected -= count * warp.row(instruction.inputs[2])[lane];
  arrive(block, barrier, count, warp.pc());
}

template <void (*Step)(Warp&, const Instruction&, int)>
LaneMask run_each(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for_lanes(lanes, [&](int lane) { Step(warp, instruction, lane); });
  return 0;
}

// Input 0 is a phase's parity, or the state that an arrival returned, which is its phase.
// Only the current phase and the one before can be told apart, as on the hardware.
LaneMask run_test(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& address = instruction.detail<Address>();
  const Mbarrier* barrier = nullptr;
  const Mbarrier* acquired = nullptr;
  uint64_t previous = 0;
  for_lanes(lanes, [&](int lane) {
    if (barrier == nullptr || warp.get(address.base, lane) != previous)
      barrier = &find_mbarrier(warp, address, lane);
    previous = warp.get(address.base, lane);
    const bool complete = ((barrier->phase ^ warp.get(instruction.inputs[0], lane)) & 1) != 0;
    warp.set(instruction.result, lane, complete);
    if (!complete) warp.yield();
    if (complete && std::exchange(acquired, barrier) != barrier) warp.clock.join(barrier->completed);
  });
  return 0;
}

void decode_update(Decoder& d, Space space, bool in_cluster, bool arrives, bool drops) {
  const int bytes_sign = d.take("expect_tx") ? 1 : !arrives && d.take("complete_tx") ? -1 : 0;
  if (bytes_sign != 0) d.require_sm(90);
  if (!arrives && bytes_sign == 0) d.refuse("unknown form of mbarrier");
  d.take("noComplete");
  const size_t at = arrives ? 1 : 0;
  const Slot given = d.operand_count() > at + 1 ? d.source(at + 1, Type::kU32) : d.constant(1);
  const Slot count = bytes_sign == 0 ? given : d.constant(arrives);
  Slot bytes = bytes_sign == 0 ? d.constant(0) : given;
  if (bytes_sign < 0) bytes = apply(d, [](int32_t x) { return -x; }, bytes);
  d.emit(run_each<update>, arrives ? d.destination(0, Type::kB64) : Slot{},
         {count, bytes, d.constant(drops), d.constant(in_cluster)})
      .details = d.address(at, space);
}

void decode_mbarrier(Decoder& d) {
  enum { kInit, kInvalidate, kTestWait, kTryWait, kArrive, kArriveAndDrop };
  d.count_as(PTXSIM_CONTROL);
  d.expect("b64");
  take_ordering(d);
  const bool in_cluster = d.take("shared::cluster");
  const Space space = in_cluster ? Space::kShared : d.take_space();
  const int form = d.take_any({"init", "inval", "test_wait", "try_wait", "arrive", "arrive_drop"});
  if (form == kInit) {
    d.emit(run_each<initialise>, {}, {d.source(1, Type::kU32)}).details = d.address(0, space);
  } else if (form == kInvalidate) {
    d.emit(run_each<invalidate>).details = d.address(0, space);
  } else if (form == kTestWait || form == kTryWait) {
    if (form == kTryWait) d.require_sm(90);
    if (form == kTryWait && d.operand_count() == 4) d.drop_last_operand();
    d.emit(run_test, d.destination(0, Type::kPred), {d.source(2, d.take("parity") ? Type::kU32 : Type::kB64)})
        .details = d.address(1, space);
  } else {
    decode_update(d, space, in_cluster, form >= kArrive, form == kArriveAndDrop);
  }
}

}  // namespace

Mbarrier& find_mbarrier(Warp& warp, const Address& address, int lane) {
  return find_mbarrier(warp, warp.block(), shared_address(warp, address, lane, kBytes), lane);
}

Mbarrier& find_mbarrier(Warp& warp, Block& block, uint32_t at, int lane) {
  const auto found = block.async.mbarriers.find(at);
  if (std::memcmp(block.shared(warp, lane, at, kBytes), &kMark, kBytes) != 0 ||
      found == block.async.mbarriers.end()) {
    warp.fail(
        CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
        fmt::format("no mbarrier at offset {}: it is not initialised yet, or was overwritten", at - kSharedBase));
  }
  block.record_shared(warp, lane, at, kBytes, warp.access(Access::kStrong, lane_bit(lane)), warp.clock);
  return found->second;
}

void arrive(Block& block, Mbarrier& barrier, int64_t count, uint32_t pc) {
  barrier.pending -= count;
  settle(block, barrier, pc);
}

void expect_bytes(Block& block, Mbarrier& barrier, int64_t bytes, uint32_t pc) {
  barrier.pending_bytes += bytes;
  settle(block, barrier, pc);
}

Opcodes mbarrier_opcodes() { return {{"mbarrier", decode_mbarrier}}; }

}  // namespace kernelc::ptxsim
