#include "runtime/memory/layout.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include <kernelc/elements.hpp>
#include "runtime/api/types.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

// More than any address space, and far from overflowing.
constexpr double kMostBytes = 0x1p58;

// A set of addresses: the lowest, plus any sum of stride · count with each count from 0 to its `most`.
class Lattice {
 public:
  // Adds the tensor's axes, and the bytes of an element as one more. Returns the tensor's lowest address.
  int64_t add(const kc_operand& operand) {
    auto lowest = reinterpret_cast<int64_t>(operand.data);
    add_axis(1, element_bytes(operand.element) - 1);
    for (int axis = 0; axis < operand.rank; ++axis) {
      if (operand.shape[axis] == 1) continue;
      const int64_t stride = operand.strides[axis] * element_bytes(operand.element);
      if (stride < 0) lowest += stride * (operand.shape[axis] - 1);
      add_axis(std::abs(stride), operand.shape[axis] - 1);
    }
    return lowest;
  }

  int64_t span() const { return span_; }

  bool may_reach(int64_t offset) {
    if (offset < 0 || offset > span_) return false;
    std::ranges::sort(axes_, std::greater(), &Axis::stride);
    return search(0, offset, span_);
  }

 private:
  struct Axis {
    int64_t stride = 0;
    int64_t most = 0;
  };

  void add_axis(int64_t stride, int64_t most) {
    if (stride == 0) return;
    Axis& axis = *std::ranges::find_if(
        axes_, [&](const Axis& other) { return other.stride == stride || other.stride == 0; });
    axis = {stride, axis.most + most};
    span_ += stride * most;
  }

  bool search(size_t index, int64_t offset, int64_t span) {
    const Axis& axis = axes_[index];
    if (axis.stride == 0) return offset == 0;
    const int64_t rest = span - axis.stride * axis.most;
    for (int64_t count = std::min(axis.most, offset / axis.stride);
         count >= 0 && offset - count * axis.stride <= rest; --count) {
      if (--patience_ < 0 || search(index + 1, offset - count * axis.stride, rest)) return true;
    }
    return false;
  }

  std::array<Axis, 2 * KC_PLUGIN_MAX_RANK + 2> axes_{};  // the unused ones, at the end, have a stride of 0
  int64_t span_ = 0;
  int patience_ = 1 << 20;
};

}  // namespace

bool is_empty(const kc_operand& operand) { return std::ranges::count(shape_of(operand), 0) > 0; }

Extent extent_of(const kc_operand& operand) {
  const int64_t width = element_bytes(operand.element);
  Extent extent{0, width};
  for (int axis = 0; axis < operand.rank; ++axis) {
    const int64_t reach = operand.strides[axis] * (operand.shape[axis] - 1) * width;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

void for_each_run(const kc_operand& operand, const std::function<void(int64_t, size_t)>& visit) {
  if (is_empty(operand)) return;
  std::vector<std::pair<int64_t, int64_t>> axes;  // strides in bytes, and sizes
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (operand.shape[axis] > 1)
      axes.emplace_back(std::abs(operand.strides[axis]) * element_bytes(operand.element), operand.shape[axis]);
  }
  std::ranges::sort(axes, std::greater());
  int64_t run = element_bytes(operand.element);
  for (; !axes.empty() && axes.back().first == run; axes.pop_back()) run *= axes.back().second;
  const auto walk = [&](const auto& self, size_t axis, int64_t offset) -> void {
    if (axis == axes.size()) return visit(offset, run);
    for (int64_t i = 0; i < axes[axis].second; ++i) self(self, axis + 1, offset + i * axes[axis].first);
  };
  walk(walk, 0, extent_of(operand).begin);
}

size_t make_row_major(kc_operand& operand) {
  int64_t count = 1;
  for (int axis = operand.rank - 1; axis >= 0; --axis) {
    operand.strides[axis] = count;
    if (static_cast<double>(count) * static_cast<double>(operand.shape[axis]) * element_bytes(operand.element) >
        kMostBytes) {
      fail(KC_ERROR_OUT_OF_MEMORY, "no memory can hold a {} tensor", shape_text(shape_of(operand)));
    }
    count *= operand.shape[axis];
  }
  return count * element_bytes(operand.element);
}

bool has_sane_strides(const kc_operand& operand) {
  double span = 0;
  for (int axis = 0; axis < operand.rank; ++axis) {
    span += std::abs(static_cast<double>(operand.strides[axis])) * static_cast<double>(operand.shape[axis] - 1);
  }
  return is_empty(operand) || span * element_bytes(operand.element) <= kMostBytes;
}

bool is_same_tensor(const kc_operand& a, const kc_operand& b) {
  if (!std::ranges::equal(shape_of(a), shape_of(b))) return false;
  if (is_empty(a)) return true;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.data == b.data;
}

bool overlaps(const kc_operand& a, const kc_operand& b) {
  if (is_empty(a) || is_empty(b)) return false;
  const int64_t distance = reinterpret_cast<int64_t>(b.data) - reinterpret_cast<int64_t>(a.data);
  const Extent of_a = extent_of(a);
  const Extent of_b = extent_of(b);
  if (of_a.end <= distance + of_b.begin || distance + of_b.end <= of_a.begin) return false;
  // An offset up from b's lowest byte meets one down from a's highest if the two add up to the distance between
  // them.
  Lattice both;
  const int64_t lowest_of_a = both.add(a);
  const int64_t highest_of_a = lowest_of_a + both.span();
  const int64_t lowest_of_b = both.add(b);
  return both.may_reach(highest_of_a - lowest_of_b);
}

bool overlaps_itself(const kc_operand& operand) {
  if (is_empty(operand)) return false;
  std::array<std::pair<int64_t, int64_t>, KC_PLUGIN_MAX_RANK> all{};
  const std::span axes(all.data(), operand.rank);
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (operand.shape[axis] > 1) axes[axis] = {std::abs(operand.strides[axis]), operand.shape[axis] - 1};
  }
  std::ranges::sort(axes);
  int64_t span = 0;
  for (const auto& [stride, most] : axes) {
    if (most > 0 && stride <= span) return true;
    span += stride * most;
  }
  return false;
}

}  // namespace kernelc::runtime
