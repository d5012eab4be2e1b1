// Cuts the last two axes of a range into patches, and groups those into tasks.
#pragma once

#include "backends/common/axes.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/fusion/interpreter.hpp"

namespace kernelc::cpu {

using backends::Axes;

struct Patch {
  Place first;
  int64_t rows;
  int64_t columns;
};

class Patches {
 public:
  // Enough to pay for a task's set-up, and as floats few enough for the second cache.
  static constexpr int64_t kPlaces = 16384;

  Patches(const Axes& axes, int64_t height, int64_t width)
      : sizes_(axes.sizes()),
        height_(height),
        width_(width),
        down_(divide_up(axes.rows(), height)),
        across_(divide_up(axes.columns(), width)),
        count_(axes.planes() * down_ * across_),
        in_task_(whole_units(kPlaces / whole_units(lesser(height, axes.rows()) * lesser(width, axes.columns()), 1),
                             1)) {}

  // Of at most kPlaces, each of which starts at a multiple of 128 columns.
  static Patches fitting(const Axes& axes) {
    constexpr int64_t kCrossedWidth = 128;
    const int64_t width = std::clamp<int64_t>(axes.columns(), 1, axes.is_crossed() ? kCrossedWidth : kPlaces);
    return {axes, kPlaces / width, width};
  }

  int64_t tasks() const { return divide_up(count_, in_task_); }

  template <class Visit>
  void each(int64_t task, const Visit& visit) const {
    for (int64_t patch = task * in_task_; patch < lesser((task + 1) * in_task_, count_); ++patch) {
      Place first = backends::place_numbered<backends::kAxes, 2>(patch / across_ / down_, sizes_.data());
      const int64_t row = first.at[kRowAxis] = patch / across_ % down_ * height_;
      const int64_t column = first.at[kColumnAxis] = patch % across_ * width_;
      visit(Patch{first, lesser(height_, sizes_[kRowAxis] - row), lesser(width_, sizes_[kColumnAxis] - column)});
    }
  }

 private:
  Axes::Sizes sizes_;
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
  int64_t count_;
  int64_t in_task_;
};

// The threads for an op that spends that many cycles on each place of a range.
inline Team team_for(const Machine& machine, backends::Shape range, double cycles, int64_t scratch_each) {
  for (const int64_t size : range) cycles *= static_cast<double>(size);
  return {machine, cycles, scratch_each};
}

}  // namespace kernelc::cpu
