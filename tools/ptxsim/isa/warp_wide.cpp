// Instructions that exchange values between the lanes of a warp. Input 0 of each is its member mask.
#include "tools/ptxsim/execute/block.hpp"
#include "tools/ptxsim/isa/float_steps.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"

namespace kernelc::ptxsim {
namespace {

struct Exchange {
  int mode;
  Slot predicate;  // The optional second result.
};

using GroupStep = void (*)(Warp& warp, const Instruction& instruction, LaneMask group);

// Runs the step for each group of members that has fully arrived; the other lanes wait.
template <GroupStep Step>
LaneMask run_groups(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  LaneMask waiting = 0;
  for (LaneMask left = lanes; left != 0;) {
    const int lane = first_lane(left);
    const LaneMask group = warp.row(instruction.inputs[0])[lane] & warp.live();
    if ((group & lane_bit(lane)) == 0)
      warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "the lane is not in its own member mask");
    if ((group & ~left) == 0) {
      Step(warp, instruction, group);
    } else {
      waiting |= group & left;
    }
    left &= ~group;
  }
  return waiting;
}

void broadcast(Warp& warp, Slot slot, uint32_t value, LaneMask lanes) {
  PerLane<uint32_t> values;
  values.fill(value);
  store_lanes(warp, slot, values, lanes);
}

// Reading a lane that takes no part is undefined, and gives poison.
void shuffle(Warp& warp, const Instruction& instruction, LaneMask group) {
  enum { kUp, kDown, kButterfly };
  const auto& [mode, predicate] = instruction.detail<Exchange>();
  PerLane<uint32_t> values, in_range;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int b = warp.row(instruction.inputs[2])[lane] & 31;
    const int c = warp.row(instruction.inputs[3])[lane];
    const int segment = c >> 8 & 31;
    const int limit = (lane & segment) | (c & 31 & ~segment);
    int from = mode == kUp          ? lane - b
               : mode == kDown      ? lane + b
               : mode == kButterfly ? lane ^ b
                                    : (lane & segment) | (b & ~segment);
    in_range[lane] = mode == kUp ? from >= limit : from <= limit;
    if (in_range[lane] == 0) from = lane;
    values[lane] = group & lane_bit(from) ? warp.row(instruction.inputs[1])[from] : ~0U;
  }
  store_lanes(warp, instruction.result, values, group);
  store_lanes(warp, predicate, in_range, group);
}

void vote(Warp& warp, const Instruction& instruction, LaneMask group) {
  const LaneMask yes = warp.lanes_where(instruction.inputs[1]) & group;
  const std::array<uint32_t, 4> outcomes = {yes == group, yes != 0, yes == 0 || yes == group, yes};
  broadcast(warp, instruction.result, outcomes[instruction.detail<Exchange>().mode], group);
}

void match(Warp& warp, const Instruction& instruction, LaneMask group) {
  const auto& [wants_all, predicate] = instruction.detail<Exchange>();
  PerLane<uint32_t> peers{};
  for_lanes(group, [&](int lane) {
    for_lanes(group, [&](int other) {
      if (warp.get(instruction.inputs[1], lane) == warp.get(instruction.inputs[1], other))
        peers[lane] |= lane_bit(other);
    });
  });
  const bool all = peers[first_lane(group)] == group;
  if (wants_all && !all) peers.fill(0);
  store_lanes(warp, instruction.result, peers, group);
  broadcast(warp, predicate, all, group);
}

template <class T>
void reduce(Warp& warp, const Instruction& instruction, LaneMask group) {
  const T* values = warp.row<T>(instruction.inputs[1]);
  const int mode = instruction.detail<Exchange>().mode;
  T total = values[first_lane(group)];
  for_lanes(group & (group - 1), [&](int lane) {
    const T x = values[lane];
    total =
        std::array<T, 6>{total + x, std::min(total, x), std::max(total, x), total & x, total | x, total ^ x}[mode];
  });
  broadcast(warp, instruction.result, total, group);
}

enum FloatReduction : int { kLargest = 1, kOfMagnitudes = 2, kKeepsNan = 4 };

void reduce_floats(Warp& warp, const Instruction& instruction, LaneMask group) {
  const int mode = instruction.detail<Exchange>().mode;
  const auto value = [&](int lane) {
    const float x = warp.row<float>(instruction.inputs[1])[lane];
    return mode & kOfMagnitudes ? std::abs(x) : x;
  };
  float total = value(first_lane(group));
  for_lanes(group, [&](int lane) { total = float_extreme(total, value(lane), mode & kLargest, mode & kKeepsNan); });
  broadcast(warp, instruction.result, std::bit_cast<uint32_t>(total), group);
}

void elect(Warp& warp, const Instruction& instruction, LaneMask group) {
  broadcast(warp, instruction.result, first_lane(group), group);
  for_lanes(group,
            [&](int lane) { warp.set(instruction.detail<Exchange>().predicate, lane, lane == first_lane(group)); });
}

// The member mask is the last operand, and the operands before it are inputs.
void emit_exchange(Decoder& d, Handler handler, int mode, Type type, size_t input_count) {
  d.expect("sync");
  d.count_as(PTXSIM_CONTROL);
  std::array<Slot, 4> inputs{d.source(input_count + 1, Type::kB32)};
  for (size_t i = 1; i <= input_count; ++i) inputs[i] = d.source(i, type);
  const Operand& target = d.operand(0);
  const bool both = target.kind == Operand::kPair;
  const Exchange exchange{mode, both ? d.destination(target.items[1], Type::kPred) : Slot{}};
  d.emit(handler, d.destination(both ? target.items[0] : target, Type::kB32), inputs).details = exchange;
}

void decode_shuffle(Decoder& d) {
  emit_exchange(d, run_groups<shuffle>, d.choose({"up", "down", "bfly", "idx"}), d.take_type({Type::kB32}), 3);
}

void decode_vote(Decoder& d) {
  d.take_type({Type::kPred, Type::kB32});
  emit_exchange(d, run_groups<vote>, d.choose({"all", "any", "uni", "ballot"}), Type::kPred, 1);
}

void decode_match(Decoder& d) {
  emit_exchange(d, run_groups<match>, d.choose({"any", "all"}), d.take_type({Type::kB32, Type::kB64}), 1);
}

void decode_float_reduce(Decoder& d) {
  if (!d.target().has_family(100)) d.refuse("redux on f32 needs the target sm_100a or sm_103a");
  const int mode = d.choose({"min", "max"}) * kLargest + d.take("abs") * kOfMagnitudes + d.take("NaN") * kKeepsNan;
  emit_exchange(d, run_groups<reduce_floats>, mode, Type::kF32, 1);
}

void decode_reduce(Decoder& d) {
  if (d.take("f32")) return decode_float_reduce(d);
  const Type type = d.take_type({Type::kB32, Type::kU32, Type::kS32});
  emit_exchange(d, is_signed(type) ? run_groups<reduce<int32_t>> : run_groups<reduce<uint32_t>>,
                d.choose({"add", "min", "max", "and", "or", "xor"}), type, 1);
}

void decode_elect(Decoder& d) {
  d.require_sm(90);
  emit_exchange(d, run_groups<elect>, 0, Type::kB32, 0);
}

LaneMask run_active_mask(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  broadcast(warp, instruction.result, lanes, lanes);
  return 0;
}

void decode_active_mask(Decoder& d) { d.emit(run_active_mask, d.destination(0, d.take_type({Type::kB32}))); }

}  // namespace

Opcodes warp_opcodes() {
  return {{"shfl", decode_shuffle}, {"vote", decode_vote},   {"match", decode_match},
          {"redux", decode_reduce}, {"elect", decode_elect}, {"activemask", decode_active_mask}};
}

}  // namespace kernelc::ptxsim
