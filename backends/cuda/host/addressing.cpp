#include "backends/cuda/host/addressing.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/host/expr_source.hpp"

namespace kernelc::cuda {
namespace {

using backends::kAxes;
using backends::kColumnAxis;
using backends::Opcode;

constexpr int64_t kWidestAccess = 16;

}  // namespace

AlignedCheck::AlignedCheck(const backends::Axes::Sizes& sizes, int rank, int run)
    : sizes_(sizes), run_(run), holds_(rank > 0 && sizes.back() % run == 0) {
  int64_t places = 1;
  for (int axis = 0; axis < kAxes; ++axis) {
    holds_ = holds_ && (axis >= kAxes - rank || sizes[axis] == 1) &&
             !__builtin_mul_overflow(places, sizes[axis], &places) && places > 0 && places <= INT32_MAX;
  }
}

AlignedCheck& AlignedCheck::elements(const backends::Strided& tensor, kc_element element,
                                     const backends::Axes::Sizes& blocks) {
  int64_t room = INT32_MAX / backends::bytes_of(element);
  for (int axis = 0; axis < kAxes && holds_; ++axis) {
    const int64_t steps = (sizes_[axis] - 1) / blocks[axis];
    if (steps == 0) continue;
    holds_ = tensor.strides[axis] <= room / steps && tensor.strides[axis] >= -room / steps;
    if (holds_) room -= steps * std::abs(tensor.strides[axis]);
  }
  return *this;
}

AlignedCheck& AlignedCheck::runs(const backends::Strided& tensor, kc_element element) {
  if (run_ > 1) {
    const int64_t bytes = backends::bytes_of(element);
    const int64_t access = std::min(run_ * bytes, kWidestAccess);
    holds_ = holds_ && tensor.strides[kColumnAxis] == 1 && reinterpret_cast<uintptr_t>(tensor.data) % access == 0;
    for (int axis = 0; axis < kColumnAxis; ++axis)
      holds_ = holds_ && (sizes_[axis] == 1 || tensor.strides[axis] % (access / bytes) == 0);
  }
  return elements(tensor, element);
}

AlignedCheck& AlignedCheck::expr(const backends::ExprArguments& arguments, const backends::ExprSlots& slots) {
  for (const backends::Strided* tensor = arguments.tensors; const auto& slot : slots.tensors()) {
    if (slot.opcode == Opcode::kIndex) {
      elements(*tensor, KC_ELEMENT_I8);
    } else if (slot.opcode == Opcode::kLoad && tensor->strides[kColumnAxis] == 0) {
      elements(*tensor, slot.type);
    } else {
      runs(*tensor, slot.type);
    }
    ++tensor;
  }
  return *this;
}

AlignedCheck& AlignedCheck::scaled(const ScaledTensors& tensors, const backends::ScaledOutput& how,
                                   const backends::Axes& axes) {
  // No type of scales is wider.
  return how ? runs(tensors.data, how.element).elements(tensors.scales, KC_ELEMENT_F32, axes.blocks()) : *this;
}

bool suits_aligned_kernel(const backends::FusedExpr& expr) {
  constexpr int kMostCode = 300;
  return !expr.has(Opcode::kLoadAt) && !expr.has(Opcode::kStoreAt) && !expr.has(Opcode::kCheckIndex) &&
         code_size(expr) <= kMostCode;
}

std::string traits_source(std::string_view members, const std::optional<std::string>& aligned_members) {
  std::string source =
      fmt::format("struct Traits {{\n  using Addressing = GeneralAddressing;\n  {}\n}};\n", members);
  if (aligned_members) {
    source += fmt::format("struct AlignedTraits : Traits {{\n  using Addressing = AlignedAddressing;\n  {}\n}};\n",
                          *aligned_members);
  }
  return source;
}

}  // namespace kernelc::cuda
