#include "runtime/schedule/views.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/memory/layout.hpp"

namespace kernelc::runtime {
namespace {

double count_of(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0,
                         [](double count, int64_t size) { return count * static_cast<double>(size); });
}

void set_shape(kc_operand& operand, std::span<const int64_t> shape) {
  operand.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, operand.shape);
}

}  // namespace

bool broadcast(kc_operand& operand, std::span<const int64_t> shape) {
  const kc_operand source = operand;
  set_shape(operand, shape);
  for (int axis = 0; axis < operand.rank; ++axis) {
    const int from = axis - (operand.rank - source.rank);
    const bool kept = from >= 0 && source.shape[from] == shape[axis];
    if (!kept && from >= 0 && source.shape[from] != 1) return false;
    operand.strides[axis] = kept ? source.strides[from] : 0;
  }
  return true;
}

bool reshape(kc_operand& operand, std::span<const int64_t> shape) {
  const kc_operand source = operand;
  if (count_of(shape) != count_of(shape_of(source))) return false;
  set_shape(operand, shape);
  if (is_empty(source)) {
    make_row_major(operand);
    return true;
  }
  // From the last axis on, each new axis takes its elements from a run of the source that has one stride.
  int from = source.rank;
  int64_t left = 1;
  int64_t stride = 1;
  for (int axis = operand.rank - 1; axis >= 0; --axis) {
    while (left % shape[axis] != 0) {
      if (--from < 0) return false;
      if (source.shape[from] == 1) continue;
      if (left == 1) stride = source.strides[from];
      if (source.strides[from] != stride * left) return false;
      left *= source.shape[from];
    }
    operand.strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return true;
}

std::optional<int64_t> take_part(kc_operand& operand, int axis, int64_t offset, int64_t size, int64_t stride) {
  const int64_t room = operand.shape[axis] - offset;
  if (stride < 1 || room < size || (size > 1 && size - 1 > (room - 1) / stride)) return std::nullopt;
  const int64_t first = offset * operand.strides[axis];
  operand.shape[axis] = size;
  if (size > 1) operand.strides[axis] *= stride;
  return first;
}

size_t lay_out(kc_operand& operand, std::span<const int32_t> order, int64_t row_multiple) {
  const auto axis_at = [&](int place) { return order.empty() ? place : order[place]; };
  kc_operand stored = operand;
  for (int place = 0; place < operand.rank; ++place) stored.shape[place] = operand.shape[axis_at(place)];
  if (operand.rank > 0) {
    int64_t& row = stored.shape[operand.rank - 1];
    row = (row + row_multiple - 1) / row_multiple * row_multiple;
  }
  const size_t bytes = make_row_major(stored);
  for (int place = 0; place < operand.rank; ++place) operand.strides[axis_at(place)] = stored.strides[place];
  return bytes;
}

}  // namespace kernelc::runtime
