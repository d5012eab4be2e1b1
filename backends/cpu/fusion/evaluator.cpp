// Cuts the places of a call into patches, and moves each between tensors and runs.
#include <cstring>

#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/addressing.hpp"

namespace kernelc::cpu {
namespace {

// Where a tensor lies across the rows, a patch this wide uses whole cache lines both ways.
constexpr int64_t kCrossedWidth = 16;

}  // namespace

Evaluator::Evaluator(const Interpreter& interpreter, const ExprArguments& arguments, void* scratch)
    : interpreter_(interpreter),
      arguments_(arguments),
      scratch_(static_cast<char*>(scratch)),
      values_(reinterpret_cast<const void**>(memory_of(interpreter.run_count_ + 1))) {
  for (int64_t run = 0; run < interpreter.run_count_; ++run) values_[run] = memory_of(run);
  spread_uniforms();
}

void Evaluator::spread_uniforms() {
  for (const auto& [transfer, constant] : interpreter_.uniforms_) {
    uint64_t bits = transfer.slot == Interpreter::kHandedSlot ? constant : arguments_.uniforms[transfer.slot];
    load(transfer, {reinterpret_cast<char*>(&bits)}, {0, 0, 1, Interpreter::kRun});
  }
  run_calls(interpreter_.uniform_calls_, Interpreter::kRun);
}

void Evaluator::run_calls(std::span<const Interpreter::Call> calls, int64_t count) const {
  for (const Interpreter::Call& call : calls) {
    const auto [a, b, c] = call.operands;
    call.map(memory_of(call.run), {{values_[a], values_[b], values_[c]}, call.outcomes}, count);
  }
}

void Evaluator::load(const Interpreter::Transfer& transfer, const Plane& plane, const Patch& patch) const {
  const int64_t offset = plane.offset + patch.row * plane.row_stride + patch.column * plane.column_stride;
  const int64_t count = patch.rows * patch.columns;
  char* run = memory_of(transfer.run);
  values_[transfer.run] = run;
  if (transfer.is_index) {
    auto* index = reinterpret_cast<int64_t*>(run);
    for (int64_t i = 0; i < patch.rows; ++i) {
      for (int64_t j = 0; j < patch.columns; ++j)
        *index++ = offset + i * plane.row_stride + j * plane.column_stride;
    }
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
  const int64_t offset = plane.offset + patch.row * plane.row_stride + patch.column * plane.column_stride;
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

void Evaluator::run(const Place& first, int64_t rows, int64_t columns, Handed in, Handed yielded) {
  if (rows == 0 || columns == 0) return;
  Plane planes[ExprArguments::kMostTensors];
  bool is_crossed = false;
  for (size_t slot = 0; slot < interpreter_.slots_.tensors().size(); ++slot) {
    const Strided& tensor = arguments_.tensors[slot];
    planes[slot] = {static_cast<char*>(tensor.data), first.offset_in(tensor), tensor.strides[kRowAxis],
                    tensor.strides[kColumnAxis]};
    is_crossed |= tensor.is_crossed_along(kRowAxis);
  }
  const Plane handed_in{static_cast<char*>(in.data), 0, in.stride, 1};
  const Plane second_in{static_cast<char*>(in.second), 0, in.stride, 1};
  const Plane handed_out{static_cast<char*>(yielded.data), 0, yielded.stride, 1};

  const int64_t tall = is_crossed ? lesser(rows, Interpreter::kRun / kCrossedWidth) : 1;
  const int64_t width = lesser(columns, Interpreter::kRun / tall);
  const int64_t height = Interpreter::kRun / width;
  const bool is_indexed = interpreter_.is_indexed();
  Addressing addressing(*this, planes, columns);
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const Patch patch{row, column, lesser(height, rows - row), lesser(width, columns - column)};
      if (is_indexed) addressing.load(patch);
      for (const Interpreter::Transfer& each : interpreter_.loads_)
        load(each,
             each.slot >= 0                          ? planes[each.slot]
             : each.slot == Interpreter::kHandedSlot ? handed_in
                                                     : second_in,
             patch);
      run_calls(interpreter_.calls_, patch.rows * patch.columns);
      if (is_indexed && writes_tensors_) addressing.store(patch);
      for (const Interpreter::Transfer& each : interpreter_.stores_) {
        const bool yields = each.slot == Interpreter::kHandedSlot;
        if (yields || writes_tensors_) store(each, yields ? handed_out : planes[each.slot], patch);
      }
    }
  }
}

void Evaluator::preview(const Place& first, int64_t rows, int64_t columns, Handed yielded) {
  writes_tensors_ = false;
  run(first, rows, columns, {}, yielded);
  writes_tensors_ = true;
}

}  // namespace kernelc::cpu
