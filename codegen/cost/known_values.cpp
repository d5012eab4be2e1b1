#include "codegen/cost/known_values.hpp"

#include <algorithm>
#include <kernelc/elements.hpp>

namespace kernelc::codegen {
namespace {

using Sizes = std::vector<int64_t>;

Sizes row_major_strides(const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

int64_t count_of(const Sizes& shape) { return shape.empty() ? 1 : row_major_strides(shape)[0] * shape[0]; }

}  // namespace

KnownValues::KnownValues(const plan::Function& function, const Scenario& scenario,
                         std::function<int64_t(const plan::Expression&)> integer_of)
    : integer_of_(std::move(integer_of)) {
  for (const auto& [argument, data] : scenario.values) {
    const Sizes& shape = scenario.shapes.at(argument);
    known_[argument] = {{data, row_major_strides(shape)},
                        shape,
                        element_info(function.values[argument].element).bits / 8,
                        argument};
  }
}

void KnownValues::note(const plan::Step& step) {
  if (known_.empty()) return;
  if (const auto* view = std::get_if<plan::View>(&step.action)) {
    derive(view->value, view->source, [&](Known& x) {
      const Sizes shape = std::exchange(x.shape, {});
      const Sizes strides = std::exchange(x.strides, {});
      for (const int32_t axis : view->axes) {
        x.shape.push_back(axis == plan::kNoAxis ? 1 : shape.at(axis));
        x.strides.push_back(axis == plan::kNoAxis ? 0 : strides.at(axis));
      }
      return true;
    });
  } else if (const auto* broadcast = std::get_if<plan::Broadcast>(&step.action)) {
    derive(broadcast->value, broadcast->source, [&](Known& x) {
      const Sizes shape = integers(broadcast->shape);
      const size_t added = shape.size() - x.shape.size();
      for (size_t axis = 0; axis < x.shape.size(); ++axis) {
        if (x.shape[axis] != shape[added + axis]) x.strides[axis] = 0;
      }
      x.strides.insert(x.strides.begin(), added, 0);
      x.shape = shape;
      return true;
    });
  } else if (const auto* part = std::get_if<plan::Part>(&step.action)) {
    derive(part->value, part->source, [&](Known& x) {
      for (size_t axis = 0; axis < x.shape.size(); ++axis) {
        const int64_t first = integer_of_(part->offsets[axis]);
        const int64_t size = integer_of_(part->sizes[axis]);
        const int64_t pace = integer_of_(part->steps[axis]);
        // In reals, which don't wrap around.
        const double last = static_cast<double>(first) + static_cast<double>(size - 1) * static_cast<double>(pace);
        if (size <= 0 || first < 0 || first >= x.shape[axis] || last < 0 ||
            last >= static_cast<double>(x.shape[axis]))
          return false;
        x.data = static_cast<const char*>(x.data) + first * x.strides[axis] * x.element_bytes;
        x.shape[axis] = size;
        x.strides[axis] *= size > 1 ? pace : 0;
      }
      return true;
    });
  } else if (const auto* reshape = std::get_if<plan::Reshape>(&step.action)) {
    derive(reshape->value, reshape->source, [&](Known& x) {
      const Sizes dense = row_major_strides(x.shape);
      for (size_t axis = 0; axis < dense.size(); ++axis) {
        if (x.shape[axis] != 1 && x.strides[axis] != dense[axis]) return false;
      }
      const Sizes before = std::exchange(x.shape, integers(reshape->shape));
      x.strides = row_major_strides(x.shape);
      return count_of(x.shape) == count_of(before);
    });
  } else if (const auto* component = std::get_if<plan::Component>(&step.action)) {
    derive(component->value, component->source, [&](Known& x) {
      x.element_bytes /= 2;
      if (component->imaginary) x.data = static_cast<const char*>(x.data) + x.element_bytes;
      for (int64_t& stride : x.strides) stride *= 2;
      return true;
    });
  } else if (const auto* tile = std::get_if<plan::Tile>(&step.action)) {
    for (const plan::Tile::Slice& slice : tile->slices)
      derive(slice.value, slice.source, [](Known&) { return true; });
  }
}

void KnownValues::forget_outputs(const plan::Launch& launch) {
  for (const plan::ValueId output : launch.outputs) {
    const auto found = known_.find(output);
    if (found == known_.end()) continue;
    std::erase_if(
        known_, [argument = found->second.argument](const auto& each) { return each.second.argument == argument; });
  }
}

const ir::KnownOperand* KnownValues::find(plan::ValueId value) const {
  const auto found = known_.find(value);
  return found == known_.end() ? nullptr : &found->second;
}

void KnownValues::derive(plan::ValueId value, plan::ValueId source, const std::function<bool(Known&)>& change) {
  known_.erase(value);  // as an earlier iteration had it
  const auto found = known_.find(source);
  if (found == known_.end()) return;
  Known derived = found->second;
  if (change(derived)) known_[value] = std::move(derived);
}

std::vector<int64_t> KnownValues::integers(const std::vector<plan::Expression>& sizes) const {
  Sizes all(sizes.size());
  std::ranges::transform(sizes, all.begin(), integer_of_);
  return all;
}

}  // namespace kernelc::codegen
