// Points a compiled loop at its operands. It reads and writes a tensor where it lies if that is contiguous along
// the rows, or broadcast along them. Other tensors, and the last few columns, are staged in runs.
#include "backends/cpu/fusion/addressing.hpp"
#include "backends/cpu/fusion/jit/compiled_loop.hpp"

namespace kernelc::cpu {
namespace {

using jit::kGroup;

// What an index adds to its value at the start of an iteration, if its stride is 0 and if it is 1.
constexpr auto kRamps = [] {
  std::array<std::array<int64_t, jit::kMostGroups * kGroup>, 2> ramps{};
  for (int64_t i = 0; i < std::ssize(ramps[1]); ++i) ramps[1][i] = i;
  return ramps;
}();

bool can_load(int64_t column_stride) { return column_stride == 0 || column_stride == 1; }

}  // namespace

bool Evaluator::can_stream(const Plane* planes) const {
  return interpreter_.loop_ &&
         std::ranges::all_of(interpreter_.loads_,
                             [&](const auto& each) { return can_load(planes[each.slot].column_stride); }) &&
         std::ranges::all_of(interpreter_.stores_, [&](const auto& each) {
           return writes(each) && planes[each.slot].column_stride == 1;
         });
}

void Evaluator::stream_in_place(const Interpreter::Transfer& transfer, const Plane& plane,
                                const Patch& patch) const {
  const int64_t unit = transfer.is_index ? 1 : transfer.bytes;
  streams_[transfer.stream] = {reinterpret_cast<uintptr_t>(plane.data) + plane.offset_of(patch) * unit,
                               plane.column_stride * unit, plane.row_stride * unit};
  if (transfer.is_index)
    streams_[transfer.stream + 1] = {reinterpret_cast<uintptr_t>(&kRamps[plane.column_stride])};
}

void Evaluator::stream_run(const Interpreter::Transfer& transfer, const void* run, const Patch& patch) const {
  if (transfer.is_index) streams_[transfer.stream] = {};
  streams_[transfer.stream + (transfer.is_index ? 1 : 0)] = {reinterpret_cast<uintptr_t>(run), transfer.bytes,
                                                             patch.columns * transfer.bytes};
}

void Evaluator::run_streamed(const Plane* planes, Addressing& addressing, const Patch& area) {
  const int64_t whole = round_down(area.columns, kGroup);
  if (whole > 0) {
    for (const Interpreter::Transfer& each : interpreter_.loads_) stream_in_place(each, planes[each.slot], area);
    for (const Interpreter::Transfer& each : interpreter_.stores_) stream_in_place(each, planes[each.slot], area);
    interpreter_.loop_->run(streams_, area.rows, whole);
  }
  if (whole < area.columns)
    run_patches(planes, addressing, {area.row, area.column + whole, area.rows, area.columns - whole});
}

// Rows that are not whole groups run as one long row, which may go a little way into the padding of the runs.
void Evaluator::run_staged(const Plane* planes, Addressing& addressing, const Patch& patch) const {
  const int64_t count = patch.rows * patch.columns;
  const bool has_rows = patch.columns % kGroup == 0;
  const auto lies_well = [&](const Plane& plane) {
    return has_rows || (count % kGroup == 0 && plane.row_stride == patch.columns * plane.column_stride);
  };
  const auto is_stored_in_place = [&](const Interpreter::Transfer& each) {
    return writes(each) && planes[each.slot].column_stride == 1 && lies_well(planes[each.slot]);
  };
  for (const Interpreter::AddressStep& step : interpreter_.addressing_) {
    if (step.is_exported) stream_run(step.exported, values_[step.call.run], patch);
  }
  for (const Interpreter::Transfer& each : interpreter_.loads_) {
    if (const Plane& plane = planes[each.slot]; can_load(plane.column_stride) && lies_well(plane)) {
      stream_in_place(each, plane, patch);
    } else {
      load(each, plane, patch);
      stream_run(each, memory_of(each.run), patch);
    }
  }
  for (const Interpreter::Transfer& each : interpreter_.stores_) {
    is_stored_in_place(each) ? stream_in_place(each, planes[each.slot], patch)
                             : stream_run(each, memory_of(each.run), patch);
  }
  for (const Interpreter::AddressStep& step : interpreter_.indexed_stores_)
    stream_run(step.transfer, memory_of(step.transfer.run), patch);
  interpreter_.loop_->run(streams_, has_rows ? patch.rows : 1, has_rows ? patch.columns : round_up(count, kGroup));
  if (writes_tensors_) addressing.store(patch);
  for (const Interpreter::Transfer& each : interpreter_.stores_) {
    if (writes(each) && !is_stored_in_place(each)) store(each, planes[each.slot], patch);
  }
}

}  // namespace kernelc::cpu
