// Loads, stores, and conversions between state spaces.
#include "tools/ptxsim/execute/access.hpp"
#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/ordering.hpp"

namespace kernelc::ptxsim {
namespace {

struct Transfer {
  Address address;
  std::vector<Slot> registers;
  Ordering ordering;
  bool read_only;
};

// Gives a whole warp a loop that the compiler can unroll.
template <class Visit>
void for_lanes_quickly(LaneMask lanes, Visit visit) {
  if (lanes != kAllLanes) return for_lanes(lanes, visit);
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) visit(lane);
}

template <class T, class Register>
void gather(Register* row, const Targets& targets, size_t index, LaneMask lanes) {
  for_lanes_quickly(lanes, [&](int lane) {
    T value;
    std::memcpy(&value, targets.host[lane] + index * sizeof(T), sizeof(T));
    row[lane] = static_cast<Register>(value);  // NOLINT(bugprone-signed-char-misuse): ld.s8 extends the sign.
  });
}

template <class T>
LaneMask run_load(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& [address, registers, ordering, read_only] = instruction.detail<Transfer>();
  const uint32_t size = sizeof(T) * registers.size();
  const Targets targets = resolve(warp, address, lanes, size, false);
  for (size_t i = 0; i < registers.size(); ++i) {
    if (registers[i].wide) {
      gather<T>(warp.row<uint64_t>(registers[i]), targets, i, lanes);
    } else {
      gather<T>(warp.row(registers[i]), targets, i, lanes);
    }
  }
  for_lanes(targets.shared, [&](int lane) {
    warp.block().record_shared(warp, lane, targets.address[lane], size,
                               warp.access(ordering.flags(), lane_bit(lane)), warp.clock);
  });
  record_global(warp, targets, size, ordering.flags() | (read_only ? Access::kReadOnly : 0));
  if (ordering.strong) after_strong_read(warp, targets);
  if (ordering.acquires) acquire_fence(warp, ordering);
  count_global(warp, targets, size, false);
  count_shared(warp, targets, size, PTXSIM_SHARED_LOAD);
  return 0;
}

template <class T>
void store_global(Warp& warp, const Transfer& transfer, const Targets& targets) {
  if (transfer.ordering.strong) before_strong_write(warp, targets);
  GlobalAccess access(warp, warp.access(transfer.ordering.flags() | Access::kWrite, targets.global));
  for_lanes(targets.global, [&](int lane) {
    std::byte* place = targets.host[lane];
    uint64_t address = targets.address[lane];
    for (const Slot slot : transfer.registers) {
      access.store(lane, address, place, static_cast<T>(warp.get(slot, lane)));
      place += sizeof(T);
      address += sizeof(T);
    }
  });
  access.finish();
}

template <class T>
LaneMask run_store(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& [address, registers, ordering, read_only] = instruction.detail<Transfer>();
  const uint32_t size = sizeof(T) * registers.size();
  const Targets targets = resolve(warp, address, lanes, size, true);
  if (ordering.releases) release_fence(warp, ordering);
  if (targets.global != 0) store_global<T>(warp, instruction.detail<Transfer>(), targets);
  LaneMask changed = 0;
  for (size_t i = 0; i < registers.size(); ++i) {
    for_lanes_quickly(lanes & ~targets.global, [&, slot = registers[i]](int lane) {
      const auto value = static_cast<T>(warp.get(slot, lane));
      std::byte* place = targets.host[lane] + i * sizeof(T);
      if (targets.shared != 0 && std::memcmp(place, &value, sizeof(T)) != 0) changed |= lane_bit(lane);
      std::memcpy(place, &value, sizeof(T));
    });
  }
  for_lanes(targets.shared, [&](int lane) {
    const uint8_t flags = ordering.flags() | Access::kWrite | (changed & lane_bit(lane) ? 0 : Access::kSameValue);
    warp.block().record_shared(warp, lane, targets.address[lane], size, warp.access(flags, lane_bit(lane)),
                               warp.clock);
  });
  count_global(warp, targets, size, true);
  count_shared(warp, targets, size, PTXSIM_SHARED_STORE);
  return 0;
}

Handler load_handler(Type type) {
  if (bits_of(type) == 64) return run_load<uint64_t>;
  if (bits_of(type) == 32) return is_signed(type) ? run_load<int32_t> : run_load<uint32_t>;
  if (bits_of(type) == 16) return is_signed(type) ? run_load<int16_t> : run_load<uint16_t>;
  return is_signed(type) ? run_load<int8_t> : run_load<uint8_t>;
}

Handler store_handler(Type type) {
  static constexpr std::array<Handler, 4> kBySize = {run_store<uint8_t>, run_store<uint16_t>, run_store<uint32_t>,
                                                     run_store<uint64_t>};
  return kBySize[std::countr_zero(bytes_of(type))];
}

void load_or_store(Decoder& d) {
  const bool stores = d.opcode() == "st";
  const Space space = d.take_space();
  const Type type = d.take_type();
  const size_t count = 1 << (1 + d.take_any({"v2", "v4", "v8"}));
  if (type == Type::kPred) d.refuse("a predicate cannot be in memory");
  if (count * bytes_of(type) > 16) {
    d.require_sm(100);
    if (space != Space::kGlobal) d.refuse("only global memory has 32-byte accesses");
  }
  const bool read_only = !stores && d.take("nc");
  d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  take_cache_hints(d);
  d.count_as(PTXSIM_MEMORY);
  const Transfer transfer{d.address(stores ? 0 : 1, space),
                          stores ? d.sources(1, count, type) : d.destinations(0, count, type), take_ordering(d),
                          read_only};
  d.emit(stores ? store_handler(type) : load_handler(type)).details = transfer;
}

uint64_t window_of(Decoder& d, Space space) {
  if (space == Space::kGeneric || space == Space::kRegister) d.refuse("a state space is missing");
  if (space == Space::kShared) return kSharedWindow;
  if (space == Space::kLocal) return kLocalWindow;
  return space == Space::kParam ? kParamWindow : 0;
}

void convert_address(Decoder& d) {
  const uint64_t window = window_of(d, d.take_space());
  const Type type = d.take_type({Type::kU64});
  d.write(sum(d, d.source(1, type), d.constant(d.take("to") ? -window : window, true)), type);
}

void is_in_space(Decoder& d) {
  const auto inside = [](uint64_t address, uint64_t window) {
    return window == 0 ? address >= kGlobalWindow : in_window(address, window);
  };
  d.write(apply(d, inside, d.source(1, Type::kU64), d.constant(window_of(d, d.take_space()), true)), Type::kPred);
}

// A prefetch changes nothing and cannot fault.
void prefetch(Decoder& d) {
  d.address(0, d.take_space());
  d.choose({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
}

void create_policy(Decoder& d) {
  d.expect("fractional");
  while (!d.take_starting("L2::evict_").empty()) {
  }
  d.operand(d.operand_count() - 1);
  d.write(d.constant(0, true), d.take_type({Type::kB64}));
}

}  // namespace

void take_cache_hints(Decoder& d) {
  d.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  if (d.take("L2::cache_hint")) d.drop_last_operand();
}

Opcodes memory_opcodes() {
  return {{"ld", load_or_store},     {"ldu", load_or_store},         {"st", load_or_store},
          {"cvta", convert_address}, {"isspacep", is_in_space},      {"prefetch", prefetch},
          {"prefetchu", prefetch},   {"createpolicy", create_policy}};
}

}  // namespace kernelc::ptxsim
