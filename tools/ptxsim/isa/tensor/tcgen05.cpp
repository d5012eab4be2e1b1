// tcgen05, apart from its products and its allocator: moving tensor memory to and from registers, and waiting.
//
// Every operation takes effect when it is issued, and counts as unfinished until a wait or a commit covers it.
#include "tools/ptxsim/isa/mbarrier.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/tensor/tensor_memory.hpp"

namespace kernelc::ptxsim {
namespace {

WarpStreams& streams_of(Warp& warp) { return warp.block().async.warps[warp.index()]; }

enum Shape : uint8_t { k32x32, k16x32Twice, k16x64, k16x128, k16x256 };

// Where a lane's register lies, from the address.
TensorAddress place_of(Shape shape, uint32_t lane, uint32_t index, uint32_t second_half) {
  switch (shape) {
    case k32x32:
      return {lane, index};
    case k16x32Twice:
      return {lane % 16, index + lane / 16 * second_half};
    case k16x64:
      return {lane / 4 + lane % 2 * 8, lane / 2 % 2 + 2 * index};
    case k16x128:
      return {lane / 4 + index % 2 * 8, lane % 4 + index / 2 * 4};
    default:
      return {lane / 4 + index / 2 % 2 * 8, lane % 4 * 2 + index % 2 + index / 4 * 8};
  }
}

struct RegisterTransfer {
  Address address;
  std::vector<Slot> registers;
  std::vector<PerLane<uint32_t>> offsets;  // For each register, in words from the address.
  uint32_t rows, columns, second_half;
};

template <bool Stores>
LaneMask run_transfer(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  const auto& transfer = instruction.detail<RegisterTransfer>();
  const auto corner = TensorAddress::of(warp.uniform(transfer.address.base, lanes) + transfer.address.offset);
  const uint32_t own = warp.index() % 4 * kQuarterRows;
  if (corner.row < own || corner.row + transfer.rows > own + kQuarterRows) {
    warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, 0,
              fmt::format("this warp reaches lanes {} to {} of tensor memory, and asks for {} from {}", own,
                          own + kQuarterRows - 1, transfer.rows, corner.row));
  }
  WarpStreams& streams = streams_of(warp);
  // A store of values that were loaded follows the load through its registers.
  Clock known = warp.clock;
  if (streams.tensor_loads.agent != 0) known[streams.tensor_loads.agent] = streams.tensor_loads.issued;
  const TensorAccess access{warp.block(), warp, 0,
                            warp.block().issue(Stores ? streams.tensor_stores : streams.tensor_loads, warp, 0),
                            known};
  uint32_t* words = access.touch(corner, transfer.rows, transfer.columns, Stores);
  if (transfer.second_half != 0)
    access.touch({corner.row, corner.column + transfer.second_half}, transfer.rows, transfer.columns, Stores);
  for (size_t i = 0; i < transfer.registers.size(); ++i) {
    uint32_t* row = warp.row(transfer.registers[i]);
    for (int lane = 0; lane < kLanes; ++lane) {
      uint32_t& word = words[transfer.offsets[i][lane]];
      (Stores ? word : row[lane]) = Stores ? row[lane] : word;
    }
  }
  return 0;
}

void decode_transfer(Decoder& d, bool stores) {
  d.expect("b32");
  d.count_as(PTXSIM_MEMORY);
  const auto shape = static_cast<Shape>(d.choose({"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"}));
  const uint32_t repeats = 1U << d.choose({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  const uint32_t count = shape <= k16x64 ? repeats : repeats << (shape - k16x64);
  if (count > 128) d.refuse("one transfer takes at most 128 registers");
  const bool twice = shape == k16x32Twice;
  RegisterTransfer transfer{
      .address = d.address(stores ? 0 : 1, Space::kGeneric),
      .registers = stores ? d.sources(twice ? 2 : 1, count, Type::kB32) : d.destinations(0, count, Type::kB32),
      .offsets = std::vector<PerLane<uint32_t>>(count),
      .rows = shape == k32x32 ? 32U : 16U,
      .columns = shape < k16x64 ? count : 2 * count,
      .second_half = twice ? static_cast<uint16_t>(d.literal(stores ? 1 : 2)) : 0U};
  for (uint32_t i = 0; i < count; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto [row, column] = place_of(shape, lane, i, transfer.second_half);
      transfer.offsets[i][lane] = row * TensorMemory::kColumns + column;
    }
  }
  d.emit(stores ? run_transfer<true> : run_transfer<false>).details = transfer;
}

template <Stream WarpStreams::* Awaited>
LaneMask run_wait(Warp& warp, const Instruction&, LaneMask lanes) {
  if (!warp.whole(lanes)) return lanes;
  const Stream& stream = streams_of(warp).*Awaited;
  if (stream.agent != 0) warp.clock[stream.agent] = stream.issued;
  return 0;
}

// Input 0, if present, is a multicast's mask of ranks. The arrivals are the stream's next operation.
LaneMask run_commit(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  Cluster& cluster = warp.block().cluster();
  for_lanes(lanes, [&](int lane) {
    const ClusterAddress given = cluster_address(warp, instruction.detail<Address>(), lane, sizeof(uint64_t));
    const Slot mask = instruction.inputs[0];
    for (const Block* block : cta_group_of(warp)) cluster.reach(warp, lane, block->rank());
    const Access access = warp.block().issue(streams_of(warp).tensor_products, warp, 0);
    const auto signal = [&](uint32_t rank) {
      Block& block = cluster.reach(warp, lane, rank);
      Mbarrier& barrier = find_mbarrier(warp, block, given.offset, lane);
      block.note_visit(warp, access);
      Clock done;
      warp.release_into(done);
      done[access.agent] = access.time;
      block.complete_eventually([&block, &barrier, done, pc = warp.pc()] {
        barrier.arriving.join(done);
        arrive(block, barrier, 1, pc);
      });
    };
    mask.present() ? for_lanes(static_cast<uint16_t>(warp.row(mask)[lane]), signal) : signal(given.rank);
  });
  return 0;
}

void decode_warp_wide(Decoder& d) {
  enum { kLoad, kStore, kWaitLoad, kWaitStore };
  d.expect("aligned");
  const int form = d.take_any({"ld", "st", "wait::ld", "wait::st"});
  if (form < 0) return decode_tcgen05_allocation(d);
  if (form <= kStore) return decode_transfer(d, form == kStore);
  d.emit(form == kWaitLoad ? run_wait<&WarpStreams::tensor_loads> : run_wait<&WarpStreams::tensor_stores>);
}

void decode_tcgen05(Decoder& d) {
  if (!d.target().has_family(100)) d.refuse("tcgen05 needs the target sm_100a, sm_100f or sm_103a");
  d.count_as(PTXSIM_CONTROL);
  // Triton's kernels run on the hardware without these fences, so their absence is not reported.
  if (d.take_any({"fence::before_thread_sync", "fence::after_thread_sync"}) >= 0) return;
  if (d.take("sync")) return decode_warp_wide(d);
  const int form = d.choose({"mma", "cp", "commit"});
  if (form == 0) return decode_tcgen05_mma(d);
  if (form == 1) return decode_tcgen05_copy(d);
  d.take_cta_group();
  d.expect("mbarrier::arrive::one");
  d.expect("b64");
  // Even without a state space, only the address's low word counts: Triton passes a bare offset.
  d.take_space();
  const Slot ranks = d.take("multicast::cluster") ? d.source(1, Type::kB16) : Slot{};
  d.emit(run_commit, {}, {ranks}).details = d.address(0, Space::kShared);
}

}  // namespace

Opcodes tcgen05_opcodes() { return {{"tcgen05", decode_tcgen05}}; }

}  // namespace kernelc::ptxsim
