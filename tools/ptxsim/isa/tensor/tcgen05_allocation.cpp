// Allocating and freeing tensor memory. One warp of each block of the group makes the same call, which takes effect
// once all have made it.
#include <cstring>

#include "tools/ptxsim/execute/access.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/tensor/tensor_memory.hpp"

namespace kernelc::ptxsim {
namespace {

using Kind = AllocatorCall::Kind;

// From the top down, so that a kernel cannot take the address to be zero.
std::optional<uint32_t> free_columns(const TensorMemory& memory, uint32_t count) {
  for (uint32_t end = TensorMemory::kColumns; end >= count; end -= count) {
    const auto overlaps = [&](const auto& range) {
      return range.first < end && range.first + range.second > end - count;
    };
    if (std::ranges::none_of(memory.allocations, overlaps)) return end - count;
  }
  return std::nullopt;
}

bool knows_of(const Warp& warp, Block& other) {
  return std::ranges::any_of(other.warps(), [&](const Warp& each) { return warp.clock[each.agent()] != 0; });
}

void check_allocation(const Warp& warp, uint32_t count) {
  const uint32_t largest = warp.block().async.tensor_memory.largest_allowed;
  if (largest == 0)
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "tensor memory is allocated after the permit was given up");
  if (count < 32 || !std::has_single_bit(count) || count > largest) {
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0,
              fmt::format("cannot allocate {} columns: it takes a power of two from 32 to {}", count, largest));
  }
  for (Block* block : cta_group_of(warp)) {
    if (block != &warp.block() && !knows_of(warp, *block)) {
      warp.fail(CUDA_ERROR_LAUNCH_FAILED, 0,
                "a pair allocates tensor memory before this warp can know that the peer block has started");
    }
  }
}

// A block's own part of a call.
void post(Warp& warp, const Instruction& instruction, Kind kind) {
  TensorMemory& memory = warp.block().async.tensor_memory;
  AllocatorCall call{.warp = &warp, .known = warp.clock};
  if (kind == Kind::kAllocate) {
    call.columns = warp.uniform(instruction.inputs[0], kAllLanes);
    call.address = shared_address(warp, instruction.detail<Address>(), 0, sizeof(uint32_t));
    check_allocation(warp, call.columns);
    memory.largest_allowed = call.columns;
  } else if (kind == Kind::kFree) {
    call.address = warp.uniform(instruction.inputs[0], kAllLanes);
    call.columns = warp.uniform(instruction.inputs[1], kAllLanes);
  } else {
    memory.largest_allowed = 0;
  }
  memory.calls[kind].push_back(call);
  warp.block().note_progress();
}

void allocate(const AllocatorCall& call, uint32_t column) {
  const Warp& warp = *call.warp;
  Block& block = warp.block();
  TensorMemory& memory = block.async.tensor_memory;
  if (memory.words.empty()) {
    memory.words.assign(size_t{TensorMemory::kRows} * TensorMemory::kColumns, ~0U);
    block.tensor_memory_history.reset(memory.words.size() / kQuarterRows * AccessHistory::kCellBytes);
  }
  memory.allocations[column] = call.columns;
  std::memcpy(block.shared(warp, 0, call.address, sizeof column), &column, sizeof column);
  block.record_shared(warp, 0, call.address, sizeof column, warp.access(Access::kWrite | Access::kNeedsNoFence, 0),
                      warp.clock);
}

// Either block's call may be the one that frees both memories, so each must come after every access to either.
void release(const Warp& last, std::span<const AllocatorCall> calls) {
  Clock known = calls.front().known;
  std::ranges::transform(known, calls.back().known, known.begin(), std::ranges::min);
  for (const AllocatorCall& call : calls) {
    Block& block = call.warp->block();
    auto& allocations = block.async.tensor_memory.allocations;
    const auto found = allocations.find(call.address);
    if (found == allocations.end() || found->second != call.columns) {
      last.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0,
                "the address and count are not those of an allocation of tensor memory");
    }
    TensorAccess{block, last, 0, call.warp->access(0, 0), known}.touch({0, call.address}, TensorMemory::kRows,
                                                                       call.columns, true);
    allocations.erase(found);
  }
}

// Serves the group's oldest call of the kind, if every block has made it and there is room.
void serve(const Warp& last, Kind kind) {
  std::vector<AllocatorCall> calls;
  for (const Block* block : cta_group_of(last)) {
    const auto& waiting = block->async.tensor_memory.calls[kind];
    if (waiting.empty()) return;
    calls.push_back(waiting.front());
  }
  const auto operands = [](const AllocatorCall& call) {
    return std::tuple(call.warp->index(), call.address, call.columns);
  };
  if (operands(calls.front()) != operands(calls.back())) {
    last.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0,
              "the blocks of a pair must manage tensor memory by the same warp, with the same operands");
  }
  if (kind == Kind::kAllocate) {
    const auto column = free_columns(last.block().async.tensor_memory, calls.front().columns);
    if (!column) return;
    for (const AllocatorCall& call : calls) allocate(call, *column);
  }
  if (kind == Kind::kFree) release(last, calls);
  for (const AllocatorCall& call : calls) call.warp->block().async.tensor_memory.calls[kind].pop_front();
  last.block().note_progress();
}

// Hardware may or may not hold a warp that frees memory, or gives up the permit, until its peer does. Late
// completion holds it.
template <Kind Call>
LaneMask run_call(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  Block& block = warp.block();
  bool& is_held = block.async.warps[warp.index()].held_by_allocator;
  if (!is_held) post(warp, instruction, Call);
  serve(warp, Call);
  const auto& waiting = block.async.tensor_memory.calls[Call];
  is_held = (Call == Kind::kAllocate || !block.completes_early()) &&
            std::ranges::find(waiting, &warp, &AllocatorCall::warp) != waiting.end();
  return is_held ? lanes : 0;
}

}  // namespace

void decode_tcgen05_allocation(Decoder& d) {
  const auto kind = static_cast<Kind>(d.choose({"alloc", "dealloc", "relinquish_alloc_permit"}));
  d.take_cta_group();
  if (kind == Kind::kGiveUpPermit) {
    d.emit(run_call<Kind::kGiveUpPermit>);
    return;
  }
  d.expect("b32");
  if (kind == Kind::kFree) {
    d.emit(run_call<Kind::kFree>, {}, {d.source(0, Type::kU32), d.source(1, Type::kU32)});
  } else {
    d.emit(run_call<Kind::kAllocate>, {}, {d.source(1, Type::kU32)}).details = d.address(0, d.take_space());
  }
}

}  // namespace kernelc::ptxsim
