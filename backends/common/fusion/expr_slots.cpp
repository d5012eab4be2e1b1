#include "backends/common/fusion/expr_slots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::backends {
namespace {

static_assert(kAxes == KC_PLUGIN_MAX_RANK);

// The count of slots if it has none.
size_t find(std::span<const ExprSlots::Slot> slots, const Instruction& instruction) {
  const auto is_its = [&](const ExprSlots::Slot& slot) {
    return slot.opcode == instruction.opcode && slot.number == instruction.integer && slot.axes == instruction.axes;
  };
  return std::ranges::find_if(slots, is_its) - slots.begin();
}

void require_room(size_t count, size_t most, std::string_view what) {
  require(count <= most, "a fused op",
          fmt::format("its formula uses {} {}, and {} is the most", count, what, most));
}

}  // namespace

Strided strided_of(const kc_operand& tensor) {
  Strided strided{tensor.data};
  std::copy_n(tensor.strides, tensor.rank, strided.strides + kAxes - tensor.rank);
  return strided;
}

void AxisOrder::apply(Strided& tensor) const {
  Strided moved{tensor.data};
  for (size_t axis = kAxes - sources.size(); const int source : sources)
    moved.strides[axis++] = source == kNoAxis ? 0 : tensor.strides[kAxes - rank + source];
  tensor = moved;
}

void AxisOrder::apply(ExprArguments& arguments) const {
  for (Strided& tensor : arguments.tensors) apply(tensor);
}

uint64_t bits_of_constant(const Instruction& constant) {
  using namespace numerics;
  const double real = constant.real;
  switch (constant.type) {
    case KC_ELEMENT_F64:
      return bits_of(real);
    case KC_ELEMENT_F32:
      return bits_of(static_cast<float>(real));
    case KC_ELEMENT_F16:
      return F16::nearest(real).bits;
    case KC_ELEMENT_BF16:
      return BF16::nearest(real).bits;
    case KC_ELEMENT_F8E4M3FN:
      return E4M3::nearest(real).bits;
    case KC_ELEMENT_F8E5M2:
      // Infinity is a value of the type, though no cast gives it.
      return E5M2::nearest(real).bits + (std::isinf(real) ? 1 : 0);
    case KC_ELEMENT_F8E8M0FNU:
      return E8M0::nearest(real).bits;
    default:
      return constant.type == KC_ELEMENT_I1 ? constant.integer & 1 : constant.integer;
  }
}

ExprSlots::ExprSlots(const FusedExpr& expr) : rank_(expr.rank) {
  for (const Instruction& each : expr.instructions) {
    const bool loads = each.opcode == Opcode::kLoad;
    const bool uniform =
        each.opcode == Opcode::kParameter || (loads && std::ranges::count(expr.scalar_inputs, each.integer) > 0);
    if (!uniform && !loads && !each.is_indexed() && each.opcode != Opcode::kStore && each.opcode != Opcode::kIndex)
      continue;
    std::vector<Slot>& slots = uniform ? uniforms_ : tensors_;
    if (find(slots, each) == slots.size()) slots.push_back({each.opcode, each.integer, each.type, each.axes});
  }
  auto uniform_count = static_cast<int>(uniforms_.size());
  for (Slot& slot : tensors_) {
    slot.computed_axes = uniform_count;
    uniform_count += 2 * static_cast<int>(std::ranges::count(slot.axes, kComputedAxis));
  }
  if (expr.has(Opcode::kCheckIndex)) counter_slot_ = uniform_count++;
  require_room(tensors_.size(), ExprArguments::kMostTensors, "tensors and indices");
  require_room(uniform_count, ExprArguments::kMostUniforms, "scalars and sizes");
}

bool ExprSlots::is_uniform(const Instruction& instruction) const {
  return find(uniforms_, instruction) < uniforms_.size();
}

int ExprSlots::slot_of(const Instruction& instruction) const {
  return static_cast<int>(find(is_uniform(instruction) ? uniforms_ : tensors_, instruction));
}

bool ExprSlots::has_computed_axes() const {
  return std::ranges::any_of(tensors_,
                             [](const Slot& slot) { return std::ranges::count(slot.axes, kComputedAxis) > 0; });
}

void ExprSlots::bind_indexed(const Slot& slot, const kc_operand& tensor, Strided& strided,
                             uint64_t* uniforms) const {
  strided.data = tensor.data;
  uniforms += slot.computed_axes;
  for (size_t axis = 0; axis < slot.axes.size(); ++axis) {
    if (slot.axes[axis] == kComputedAxis) {
      *uniforms++ = tensor.shape[axis];
      *uniforms++ = tensor.strides[axis];
    } else {
      strided.strides[kAxes - rank_ + slot.axes[axis]] += tensor.strides[axis];
    }
  }
}

ExprArguments ExprSlots::bind(const kc_launch& launch) const {
  ExprArguments arguments{};
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Slot& slot = tensors_[i];
    if (slot.opcode == Opcode::kIndex) {
      arguments.tensors[i].strides[kAxes - rank_ + slot.number] = 1;
    } else if (slot.opcode == Opcode::kLoadAt || slot.opcode == Opcode::kStoreAt) {
      bind_indexed(slot, *(slot.opcode == Opcode::kLoadAt ? launch.inputs : launch.outputs)[slot.number],
                   arguments.tensors[i], arguments.uniforms);
    } else {
      arguments.tensors[i] =
          strided_of(*(slot.opcode == Opcode::kLoad ? launch.inputs : launch.outputs)[slot.number]);
    }
  }
  for (size_t i = 0; i < uniforms_.size(); ++i) {
    const Slot& slot = uniforms_[i];
    const void* value =
        slot.opcode == Opcode::kLoad ? launch.inputs[slot.number]->data : launch.parameters + slot.number;
    std::memcpy(&arguments.uniforms[i], value, bytes_of(slot.type));
  }
  if (counter_slot_ >= 0 && launch.counters != nullptr)
    arguments.uniforms[counter_slot_] = reinterpret_cast<uintptr_t>(launch.counters + KC_COUNTER_BAD_INDEX);
  return arguments;
}

}  // namespace kernelc::backends
