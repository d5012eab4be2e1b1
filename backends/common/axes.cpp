#include "backends/common/axes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace kernelc::backends {

Axes::Axes(Shape shape) {
  sizes_.fill(1);
  blocks_.fill(1);
  // Growing would cost a tiny launch as much as its work.
  tensors_.reserve(ExprArguments::kMostTensors);
  moved_.reserve(ExprArguments::kMostTensors);
  std::ranges::copy(shape, sizes_.end() - shape.size());
}

void Axes::add(Strided& tensor) {
  tensors_.push_back(&tensor);
  moved_.push_back(&tensor);
}

void Axes::add(ExprArguments& arguments, const ExprSlots& slots) {
  using enum Opcode;
  for (const Opcode opcode : {kStore, kLoad, kStoreAt, kLoadAt, kIndex}) {
    if (opcode == kLoad && tensors_.empty()) keeps_order_ = slots.has_computed_axes();
    for (size_t i = 0; i < slots.tensors().size(); ++i) {
      if (slots.tensors()[i].opcode != opcode) continue;
      opcode == kStore || opcode == kLoad ? add(arguments.tensors[i]) : add_minor(arguments.tensors[i]);
    }
  }
}

void Axes::add_blocked(Strided& scales, Shape block) {
  add_minor(scales);
  for (size_t axis = kAxes - block.size(); const int64_t size : block) {
    if (size == 0) scales.strides[axis] = 0;
    blocks_[axis++] = std::max<int64_t>(size, 1);
  }
}

int64_t Axes::planes() const {
  if (std::ranges::count(sizes_, 0) > 0) return 0;
  return std::accumulate(sizes_.begin(), sizes_.begin() + kRowAxis, int64_t{1}, std::multiplies());
}

void Axes::simplify(int pinned) {
  if (planes() == 0) return;
  const int end = kAxes - pinned;
  sort(end);
  for (int inner = end - 1, outer = end - 2; outer >= 0 && sizes_[outer] > 1; --outer) {
    if (can_merge(outer, inner)) {
      sizes_[inner] *= std::exchange(sizes_[outer], 1);
    } else {
      inner = outer;
    }
  }
  sort(end);
  if (end <= kRowAxis) return;
  for (int axis = 0; axis < kRowAxis && !is_crossed(); ++axis) {
    if (is_crossed_along(axis)) swap(axis, kRowAxis);
  }
}

int64_t Axes::closest_step(int axis) const {
  int64_t least = INT64_MAX;
  for (const Strided* tensor : moved_) {
    if (sizes_[axis] > 1 && tensor->strides[axis] != 0) least = std::min(least, std::abs(tensor->strides[axis]));
  }
  return least;
}

bool Axes::is_crossed_along(int axis) const {
  return sizes_[axis] > 1 && columns() > 1 &&
         std::ranges::any_of(moved_, [&](const Strided* tensor) { return tensor->is_crossed_along(axis); });
}

bool Axes::can_merge(int outer, int inner) const {
  return blocks_[outer] == 1 && blocks_[inner] == 1 && std::ranges::all_of(tensors_, [&](const Strided* tensor) {
           return tensor->strides[outer] == tensor->strides[inner] * sizes_[inner];
         });
}

void Axes::swap(int a, int b) {
  std::swap(sizes_[a], sizes_[b]);
  std::swap(blocks_[a], blocks_[b]);
  for (Strided* tensor : tensors_) std::swap(tensor->strides[a], tensor->strides[b]);
}

void Axes::sort(int end) {
  const auto key = [&](int axis) {
    return sizes_[axis] == 1 ? INT64_MAX : keeps_order_ ? 0 : std::abs(tensors_[0]->strides[axis]);
  };
  for (int next = 1; next < end; ++next) {
    for (int axis = next; axis > 0 && key(axis - 1) < key(axis); --axis) swap(axis - 1, axis);
  }
}

}  // namespace kernelc::backends
