// Cuts the places of a call into patches, and moves each between tensors and runs.
#include <cstring>

#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/addressing.hpp"
#include "backends/cpu/fusion/jit/compiled_loop.hpp"

namespace kernelc::cpu {
namespace {

// Where a tensor lies across the rows, a patch this wide uses whole cache lines both ways.
constexpr int64_t kCrossedWidth = 16;
// A band of rows takes each segment in turn. It is small enough to stay in the cache until the last.
constexpr int64_t kBandPlaces = 4096;
// Fewer cost less as part of a patch.
constexpr int64_t kLeastSegmentPlaces = 32;

// In whole units, which the compiler makes vectors of. So it may write up to a unit too far.
void fill_line(int64_t* run, Line line, int64_t count) {
  constexpr int64_t kUnit = 4;
  int64_t values[kUnit] = {line[0], line[1], line[2], line[3]};
  for (int64_t at = 0; at < count; at += kUnit) {
    std::memcpy(run + at, values, sizeof values);
    for (int64_t& value : values) value += kUnit * line.step;
  }
}

}  // namespace

Evaluator::Evaluator(const Interpreter& interpreter, const ExprArguments& arguments, void* scratch)
    : interpreter_(interpreter),
      arguments_(arguments),
      scratch_(static_cast<char*>(scratch)),
      values_(reinterpret_cast<const void**>(memory_of(interpreter.run_count_ + 1))),
      streams_(reinterpret_cast<jit::Stream*>(scratch_ + interpreter.frame_offset(interpreter.run_count_))) {
  for (int64_t run = 0; run < interpreter.run_count_; ++run) values_[run] = memory_of(run);
  spread_uniforms(kRunUnit);
}

// A compiled loop and a tiny tensor need only the start of each run.
void Evaluator::spread_uniforms(int64_t count) {
  if (count <= spread_count_) return;
  spread_count_ = count <= kRunUnit ? kRunUnit : Interpreter::kRun;
  for (const auto& [transfer, constant] : interpreter_.uniforms_) {
    uint64_t bits = transfer.slot == Interpreter::kHandedSlot ? constant : arguments_.uniforms[transfer.slot];
    load(transfer, {reinterpret_cast<char*>(&bits)}, {0, 0, 1, spread_count_});
  }
  run_calls(interpreter_.uniform_calls_, spread_count_);
}

void Evaluator::run_calls(std::span<const Interpreter::Call> calls, int64_t count) const {
  for (const Interpreter::Call& call : calls) {
    const auto [a, b, c] = call.operands;
    call.map(memory_of(call.run), {{values_[a], values_[b], values_[c]}, call.meaning.outcomes}, count);
  }
}

void Evaluator::load(const Interpreter::Transfer& transfer, const Plane& plane, const Patch& patch) const {
  const int64_t offset = plane.offset_of(patch);
  const int64_t count = patch.rows * patch.columns;
  char* run = memory_of(transfer.run);
  values_[transfer.run] = run;
  if (transfer.is_index) {
    auto* indices = reinterpret_cast<int64_t*>(run);
    for (int64_t row = 0; row < patch.rows; ++row)
      fill_line(indices + row * patch.columns, {offset + row * plane.row_stride, plane.column_stride},
                patch.columns);
    return;
  }
  const char* from = plane.data + offset * transfer.bytes;
  if (plane.column_stride == 1 && (patch.rows == 1 || plane.row_stride == patch.columns)) {
    if (transfer.convert != nullptr) return transfer.convert(run, from, count);
    if (transfer.may_borrow && count % kRunUnit == 0) {
      values_[transfer.run] = from;
      return;
    }
  }
  copy_strided(transfer.convert != nullptr ? staging() : run, {patch.columns, 1}, from,
               {plane.row_stride, plane.column_stride}, patch.rows, patch.columns, transfer.bytes);
  if (transfer.convert != nullptr) transfer.convert(run, staging(), count);
}

void Evaluator::store(const Interpreter::Transfer& transfer, const Plane& plane, const Patch& patch) const {
  const int64_t offset = plane.offset_of(patch);
  char* to = plane.data + offset * transfer.bytes;
  const void* from = values_[transfer.run];
  if (transfer.convert != nullptr) {
    const bool is_dense = plane.column_stride == 1 && (patch.rows == 1 || plane.row_stride == patch.columns);
    transfer.convert(is_dense ? to : staging(), from, patch.rows * patch.columns);
    if (is_dense) return;
    from = staging();
  }
  copy_strided(to, {plane.row_stride, plane.column_stride}, from, {patch.columns, 1}, patch.rows, patch.columns,
               transfer.bytes);
}

void Evaluator::interpret(const Plane* planes, Addressing& addressing, const Patch& patch) const {
  for (const Interpreter::Transfer& each : interpreter_.loads_) load(each, planes[each.slot], patch);
  run_calls(interpreter_.calls_, patch.rows * patch.columns);
  if (writes_tensors_) addressing.store(patch);
  for (const Interpreter::Transfer& each : interpreter_.stores_) {
    if (writes(each)) store(each, planes[each.slot], patch);
  }
}

void Evaluator::run_patches(const Plane* planes, Addressing& addressing, const Patch& area) {
  if (area.rows == 0 || area.columns == 0) return;
  const bool is_indexed = interpreter_.is_indexed();
  if (is_indexed || !interpreter_.loop_) spread_uniforms(area.rows * area.columns);
  const auto is_crossed = [](const Plane& plane) { return plane.row_stride == 1 && plane.column_stride > 1; };
  const bool has_crossed = std::any_of(planes, planes + interpreter_.slots_.tensors().size(), is_crossed);
  const int64_t tall = has_crossed ? lesser(area.rows, Interpreter::kRun / kCrossedWidth) : 1;
  const int64_t width = lesser(area.columns, round_down(Interpreter::kRun / tall, jit::kGroup));
  const int64_t height = Interpreter::kRun / width;
  for (int64_t row = 0; row < area.rows; row += height) {
    for (int64_t column = 0; column < area.columns; column += width) {
      const Patch patch{area.row + row, area.column + column, lesser(height, area.rows - row),
                        lesser(width, area.columns - column)};
      if (is_indexed) addressing.load(patch);
      interpreter_.loop_ ? run_staged(planes, addressing, patch) : interpret(planes, addressing, patch);
    }
  }
}

void Evaluator::run_segments(const Plane* planes, Addressing& addressing, int64_t rows, int64_t columns) {
  const bool streams = can_stream(planes);
  const bool has_bands = addressing.are_rows_alike() && rows > 1;
  // The order of indexed stores decides which of two to one place wins.
  if (!interpreter_.is_traceable_ || !interpreter_.indexed_stores_.empty() || !(streams || has_bands))
    return run_patches(planes, addressing, {0, 0, rows, columns});
  const int64_t band = has_bands ? greater(kBandPlaces / columns, kLeastSegmentPlaces) : 1;
  for (int64_t row = 0; row < rows; row += band) {
    for (int64_t column = 0; column < columns;) {
      const Patch segment{row, column, lesser(band, rows - row), addressing.trace_from(row, column)};
      const bool is_large = segment.rows * segment.columns >= kLeastSegmentPlaces;
      if (is_large && streams && addressing.stream_segment(column)) {
        run_streamed(planes, addressing, segment);
      } else if (is_large && has_bands) {
        run_patches(planes, addressing, segment);
      } else if (column == 0) {
        // Later rows are likely to be as ragged.
        return run_patches(planes, addressing, {row, 0, rows - row, columns});
      } else {
        run_patches(planes, addressing, {row, column, segment.rows, columns - column});
        break;
      }
      column += segment.columns;
    }
  }
}

void Evaluator::run(const Place& first, int64_t rows, int64_t columns, Handed in, Handed yielded) {
  if (rows == 0 || columns == 0) return;
  Plane all_planes[ExprArguments::kMostTensors - Interpreter::kYieldedSlot];
  Plane* planes = all_planes - Interpreter::kYieldedSlot;
  planes[Interpreter::kHandedSlot] = {static_cast<char*>(in.data), 0, in.stride, 1};
  planes[Interpreter::kSecondHandedSlot] = {static_cast<char*>(in.second), 0, in.stride, 1};
  planes[Interpreter::kYieldedSlot] = {static_cast<char*>(yielded.data), 0, yielded.stride, 1};
  for (size_t slot = 0; slot < interpreter_.slots_.tensors().size(); ++slot) {
    const Strided& tensor = arguments_.tensors[slot];
    planes[slot] = {static_cast<char*>(tensor.data), first.offset_in(tensor), tensor.strides[kRowAxis],
                    tensor.strides[kColumnAxis]};
  }
  Addressing addressing(*this, planes, columns);
  const Patch all{0, 0, rows, columns};
  if (columns < jit::kGroup) return run_patches(planes, addressing, all);
  if (interpreter_.is_indexed()) return run_segments(planes, addressing, rows, columns);
  can_stream(planes) ? run_streamed(planes, addressing, all) : run_patches(planes, addressing, all);
}

void Evaluator::preview(const Place& first, int64_t rows, int64_t columns, Handed yielded) {
  writes_tensors_ = false;
  run(first, rows, columns, {}, yielded);
  writes_tensors_ = true;
}

}  // namespace kernelc::cpu
