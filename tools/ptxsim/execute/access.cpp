// Address translation, and the counting of sectors and bank conflicts.
#include "tools/ptxsim/execute/access.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr uint32_t kSectorBytes = 32;
constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

Space leave_generic(uint64_t& address) {
  const Space space = in_window(address, kSharedWindow)  ? Space::kShared
                      : in_window(address, kLocalWindow) ? Space::kLocal
                      : in_window(address, kParamWindow) ? Space::kParam
                                                         : Space::kGlobal;
  if (space != Space::kGlobal) address = static_cast<uint32_t>(address);
  return space;
}

uint64_t lane_address(Warp& warp, const Address& address, int lane) {
  const uint64_t sum = warp.get(address.base, lane) + address.offset;
  return address.base.wide && address.space != Space::kShared ? sum : static_cast<uint32_t>(sum);
}

// Makes the address an offset in its state space, which is returned.
Space locate(const Warp& warp, Space given, uint64_t& address) {
  const Space space = given == Space::kGeneric ? leave_generic(address) : given;
  if (space == Space::kShared) address = static_cast<uint32_t>(address - warp.block().shared_origin());
  return space;
}

// A range of addresses that lies in one piece on the host, or in one piece for each lane.
struct Region {
  uint64_t first = 0, size = 0;
  std::byte* host = nullptr;
  uint64_t lane_pitch = 0;
};

Region region_of(Warp& warp, Space space, uint64_t address) {
  const Launch& launch = warp.block().launch();
  const uint32_t local_bytes = launch.program.local_bytes;
  if (space == Space::kShared)
    return {kSharedBase, warp.block().shared_bytes().size(), warp.block().shared_bytes().data()};
  if (space == Space::kLocal) return {0, local_bytes, warp.local_memory(), local_bytes};
  if (space == Space::kParam) return {0, launch.program.parameter_bytes, launch.parameters};
  const Allocation* allocation = launch.memory.nearest(address);
  return allocation == nullptr || !allocation->bytes
             ? Region{}
             : Region{allocation->address, allocation->size, allocation->bytes.get()};
}

// Reports whatever is wrong with one lane's access.
void check_lane(Warp& warp, int lane, Space space, uint64_t address, uint32_t size, bool writes) {
  const Region region = region_of(warp, space, address);
  if (space == Space::kShared) {
    warp.block().shared(warp, lane, address, size);
  } else if (space == Space::kGlobal || space == Space::kConst) {
    resolve_global(warp, lane, address, size);
  } else if (address > region.size || size > region.size - address) {
    warp.fail(
        CUDA_ERROR_ILLEGAL_ADDRESS, lane,
        fmt::format("out of bounds: {} bytes at offset {} of {} bytes of {}", size, static_cast<int64_t>(address),
                    region.size, space == Space::kLocal ? "local memory" : "parameters"));
  }
  if (writes && space == Space::kParam)
    warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, lane, "a kernel's parameters are read-only");
  check_alignment(warp, lane, address, size);
}

void note_space(Targets& targets, Space space, LaneMask lanes) {
  if (space == Space::kShared) targets.shared |= lanes;
  if (space == Space::kGlobal) targets.global |= lanes;
}

// The usual case, in vector operations: every lane is aligned and inside the first lane's region.
bool resolve_together(Warp& warp, const Address& address, LaneMask lanes, uint32_t size, bool writes,
                      Targets& targets) {
  const uint64_t given = lane_address(warp, address, first_lane(lanes));
  uint64_t first = given;
  const Space space = locate(warp, address.space, first);
  const Region region = region_of(warp, space, first);
  if (region.size < size || (writes && space == Space::kParam)) return false;
  const uint64_t shift = address.offset + first - given;
  if (address.base.wide) {
    const uint64_t* bases = warp.row<uint64_t>(address.base);
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) targets.address[lane] = bases[lane] + shift;
  } else {
    const uint32_t* bases = warp.row(address.base);
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) targets.address[lane] = bases[lane] + static_cast<uint32_t>(shift);
  }
  for_lanes(~lanes, [&](int lane) { targets.address[lane] = first; });
  // An offset that is negative, or beyond the last that fits, sets the top bit.
  uint64_t outside = 0, low_bits = 0;
  auto lane_base = reinterpret_cast<uint64_t>(region.host);
  for (int lane = 0; lane < kLanes; ++lane, lane_base += region.lane_pitch) {
    const uint64_t offset = targets.address[lane] - region.first;
    outside |= offset | (region.size - size - offset);
    low_bits |= offset;
    targets.host[lane] = reinterpret_cast<std::byte*>(lane_base + offset);
  }
  if (outside >> 63 != 0 || (low_bits & (size - 1)) != 0) return false;
  note_space(targets, space, lanes);
  return true;
}

// The lanes that have a value which no lane below them has.
LaneMask first_occurrences(const PerLane<uint32_t>& values, LaneMask lanes) {
  LaneMask changes = 1, descents = 0;
  for (int lane = 1; lane < kLanes; ++lane) {
    changes |= uint32_t{values[lane] != values[lane - 1]} << lane;
    descents |= uint32_t{values[lane] < values[lane - 1]} << lane;
  }
  if ((lanes & (lanes + 1)) == 0 && (descents & lanes) == 0) return changes & lanes;
  PerLane<uint32_t> repeats{};
  for_lanes(lanes, [&](int earlier) {
    const uint32_t value = values[earlier];
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane)
      repeats[lane] |= uint32_t{values[lane] == value} & uint32_t{lane > earlier};
  });
  LaneMask repeated = 0;
  for (int lane = 0; lane < kLanes; ++lane) repeated |= repeats[lane] << lane;
  return lanes & ~repeated;
}

// The most different units that the lanes ask of one group of banks.
uint32_t wavefronts(const PerLane<uint32_t>& units, LaneMask lanes, uint32_t bank_groups) {
  uint32_t groups_seen = 0;
  for_lanes(lanes, [&](int lane) { groups_seen |= 1U << (units[lane] & (bank_groups - 1)); });
  if (std::popcount(groups_seen) == std::popcount(lanes)) return 1;
  std::array<uint8_t, kBanks> depth{};
  for_lanes(first_occurrences(units, lanes), [&](int lane) { ++depth[units[lane] & (bank_groups - 1)]; });
  return std::ranges::max(depth);
}

}  // namespace

void check_alignment(const Warp& warp, int lane, uint64_t address, uint32_t alignment) {
  if ((address & (alignment - 1)) == 0) return;
  warp.fail(CUDA_ERROR_MISALIGNED_ADDRESS, lane,
            fmt::format("misaligned: address {:#x} is not a multiple of {}", address, alignment));
}

std::byte* resolve_global(const Warp& warp, int lane, uint64_t address, uint64_t size) {
  const DeviceMemory& memory = warp.block().launch().memory;
  std::byte* host = memory.find(address, size);
  if (host == nullptr)
    warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, lane, "out of bounds: " + memory.explain(address, size));
  return host;
}

uint32_t shared_address(Warp& warp, const Address& address, int lane, uint32_t alignment) {
  uint64_t offset = lane_address(warp, address, lane);
  if (locate(warp, address.space, offset) != Space::kShared) {
    warp.fail(CUDA_ERROR_INVALID_ADDRESS_SPACE, lane, "the address is not in shared memory");
  }
  check_alignment(warp, lane, offset, alignment);
  return offset;
}

ClusterAddress cluster_address(Warp& warp, const Address& address, int lane, uint32_t alignment) {
  const uint32_t whole = shared_address(warp, address, lane, alignment) + warp.block().shared_origin();
  return {whole >> kRankShift, whole % (1U << kRankShift)};
}

Targets resolve(Warp& warp, const Address& address, LaneMask lanes, uint32_t size, bool writes) {
  Targets targets;
  if (resolve_together(warp, address, lanes, size, writes, targets)) return targets;
  targets = {};
  for_lanes(lanes, [&](int lane) {
    uint64_t& at = targets.address[lane] = lane_address(warp, address, lane);
    const Space space = locate(warp, address.space, at);
    check_lane(warp, lane, space, at, size, writes);
    const Region region = region_of(warp, space, at);
    targets.host[lane] = region.host + lane * region.lane_pitch + (at - region.first);
    note_space(targets, space, lane_bit(lane));
  });
  return targets;
}

void count_global(Warp& warp, const Targets& targets, uint32_t size, bool writes) {
  if (targets.global == 0) return;
  // The number of the allocation is mixed in, so that a word tells sectors apart.
  PerLane<uint32_t> sectors;
  for (int lane = 0; lane < kLanes; ++lane)
    sectors[lane] = targets.address[lane] / kSectorBytes + (targets.address[lane] >> 36 << 24);
  ptxsim_counters& counters = warp.block().counters;
  (writes ? counters.global_store_bytes : counters.global_load_bytes) +=
      uint64_t{size} * std::popcount(targets.global);
  (writes ? counters.global_store_sectors : counters.global_load_sectors) +=
      std::popcount(first_occurrences(sectors, targets.global));
}

// Shared memory serves 128 bytes at a time, so wide accesses go in phases of 16 or 8 lanes.
void count_shared(Warp& warp, const Targets& targets, uint32_t size, ptxsim_shared_class category) {
  if (targets.shared == 0) return;
  const int unit_shift = std::countr_zero(std::max(size, kBankBytes));
  const int phase_lanes = kBanks * kBankBytes >> unit_shift;
  ptxsim_counters& counters = warp.block().counters;
  PerLane<uint32_t> units;
  for (int lane = 0; lane < kLanes; ++lane) units[lane] = targets.address[lane] >> unit_shift;
  for (int first = 0; first < kLanes; first += phase_lanes) {
    const LaneMask lanes = targets.shared & (kAllLanes >> (kLanes - phase_lanes) << first);
    if (lanes == 0) continue;
    const uint32_t needed = wavefronts(units, lanes, phase_lanes);
    counters.shared_wavefronts[category] += needed;
    counters.shared_bank_conflicts[category] += needed - 1;
  }
}

}  // namespace kernelc::ptxsim
