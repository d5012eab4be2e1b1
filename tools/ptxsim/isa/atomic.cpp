// atom and red, on the host's own atomics, since blocks run on several threads.
#include "tools/ptxsim/execute/access.hpp"
#include "tools/ptxsim/isa/float_steps.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/ordering.hpp"

namespace kernelc::ptxsim {
namespace {

enum Operation : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kIncrement, kDecrement, kExchange, kCompareExchange };

struct Atomic {
  Address address;
  Operation operation;
  Type type;
  Ordering ordering;
  std::vector<Slot> results, operands;
};

float flush_to_zero(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

// In global memory, and only there, f32 atomics flush subnormals.
uint64_t float_sum(Type type, uint64_t a, uint64_t b, bool in_global) {
  if (type == Type::kF64) return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  if (is_pair(type)) {
    return float_sum(element_of(type), a, b, in_global) | float_sum(element_of(type), a >> 16, b >> 16, in_global)
                                                              << 16;
  }
  const FloatFormat format = format_of(type);
  const float x = decode_float(a, format);
  const float y = decode_float(b, format);
  if (type != Type::kF32) return nearest_float(double{x} + y, format);
  return std::bit_cast<uint32_t>(canonical(in_global ? flush_to_zero(flush_to_zero(x) + flush_to_zero(y)) : x + y));
}

template <class T>
T updated(const Atomic& atomic, T old, T operand, T replacement, bool in_global) {
  using Signed = std::make_signed_t<T>;
  const bool below =
      is_signed(atomic.type) ? static_cast<Signed>(old) < static_cast<Signed>(operand) : old < operand;
  switch (atomic.operation) {
    case kAdd:
      return is_float(atomic.type) ? float_sum(atomic.type, old, operand, in_global) : old + operand;
    case kMin:
      return below ? old : operand;
    case kMax:
      return below ? operand : old;
    case kAnd:
      return old & operand;
    case kOr:
      return old | operand;
    case kXor:
      return old ^ operand;
    case kIncrement:
      return below ? old + 1 : 0;
    case kDecrement:
      return old == 0 || old > operand ? operand : old - 1;
    case kExchange:
      return operand;
    default:
      return old == operand ? replacement : old;
  }
}

template <class T>
LaneMask run_atomic(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& atomic = instruction.detail<Atomic>();
  const uint32_t size = sizeof(T) * atomic.operands.size();
  const Targets targets = resolve(warp, atomic.address, lanes, size, true);
  if (atomic.ordering.releases) release_fence(warp, atomic.ordering);
  // First, since another host thread may act on the new value at once.
  record_global(warp, targets, size, Access::kWrite | Access::kStrong);
  before_strong_write(warp, targets);
  for_lanes(lanes, [&](int lane) {
    const bool in_global = (targets.global & lane_bit(lane)) != 0;
    for (size_t i = 0; i < atomic.operands.size(); ++i) {
      const std::atomic_ref cell(reinterpret_cast<T*>(targets.host[lane])[i]);
      const T operand = warp.get(atomic.operands[i], lane);
      const T replacement = warp.get(instruction.inputs[0], lane);
      T old = cell.load();
      while (!cell.compare_exchange_weak(old, updated(atomic, old, operand, replacement, in_global))) {
      }
      if (!atomic.results.empty()) warp.set(atomic.results[i], lane, old);
    }
  });
  for_lanes(targets.shared, [&](int lane) {
    const Access access = warp.access(Access::kWrite | Access::kStrong, lane_bit(lane));
    warp.block().record_shared(warp, lane, targets.address[lane], size, access, warp.clock);
  });
  if (!atomic.results.empty()) after_strong_read(warp, targets);
  if (atomic.ordering.acquires) acquire_fence(warp, atomic.ordering);
  count_global(warp, targets, size, true);
  count_shared(warp, targets, size, PTXSIM_SHARED_ATOMIC);
  return 0;
}

void atomic_or_reduction(Decoder& d) {
  take_cache_hints(d);
  d.take("noftz");
  d.count_as(PTXSIM_MEMORY);
  const size_t first = d.opcode() == "atom" ? 1 : 0;
  const size_t count = 1 << (1 + d.take_any({"v2", "v4", "v8"}));
  if (count > 1) d.require_sm(90);
  Atomic atomic{
      d.address(first, d.take_space()),
      static_cast<Operation>(d.choose({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"})),
      d.take_type(), take_ordering(d)};
  const uint32_t bytes = bytes_of(atomic.type);
  if (bytes < 2 || (is_float(atomic.type) && atomic.operation != kAdd)) d.refuse("unknown form of atomic");
  if (first == 1) atomic.results = d.destinations(0, count, atomic.type);
  atomic.operands = d.sources(first + 1, count, atomic.type);
  const Slot replacement = atomic.operation == kCompareExchange ? d.source(first + 2, atomic.type) : Slot{};
  const Handler run = bytes == 8 ? run_atomic<uint64_t> : bytes == 4 ? run_atomic<uint32_t> : run_atomic<uint16_t>;
  d.emit(run, {}, {replacement}).details = atomic;
}

}  // namespace

Opcodes atomic_opcodes() { return {{"atom", atomic_or_reduction}, {"red", atomic_or_reduction}}; }

}  // namespace kernelc::ptxsim
