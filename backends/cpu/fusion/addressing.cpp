#include "backends/cpu/fusion/addressing.hpp"
#include "backends/cpu/fusion/jit/compiled_loop.hpp"

#include <cstring>

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/core/strided_copy.hpp"

namespace kernelc::cpu {
namespace {

using backends::Opcode;

// A shorter row costs more to trace than its places cost to compute.
constexpr int64_t kShortestTracedRow = 12;

int64_t integer_at(const void* element, kc_element type) {
  if (type == KC_ELEMENT_I64) return *static_cast<const int64_t*>(element);
  if (type == KC_ELEMENT_I32) return *static_cast<const int32_t*>(element);
  return *static_cast<const uint8_t*>(element) != 0 ? 1 : 0;
}

template <class T>
void fill_as(void* run, int64_t at, Line line, int64_t count) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(run)[at + i] = static_cast<T>(line[i]);
}

void fill(void* run, kc_element type, int64_t at, Line line, int64_t count) {
  if (type == KC_ELEMENT_I64) return fill_as<int64_t>(run, at, line, count);
  if (type == KC_ELEMENT_I32) return fill_as<int32_t>(run, at, line, count);
  std::memset(static_cast<char*>(run) + at, static_cast<int>(line.first), count);
}

// Applies a loop over runs to the first place of a segment.
int64_t call_once(Map map, int64_t outcomes, const std::array<Line, 3>& operands,
                  const std::array<kc_element, 3>& types, kc_element result_type) {
  alignas(int64_t) char runs[4][sizeof(int64_t)];
  for (int i = 0; i < 3; ++i) fill(runs[i], types[i], 0, operands[i], 1);
  map(runs[3], {{runs[0], runs[1], runs[2]}, outcomes}, 1);
  return integer_at(runs[3], result_type);
}

template <class T>
void move_each(bool stores, char* tensor, char* run, const uint64_t* offsets, const uint64_t* inside,
               int64_t count) {
  T* elements = reinterpret_cast<T*>(tensor);
  T* values = reinterpret_cast<T*>(run);
  // Plain loads are as fast as the processors' gather instructions.
  for (int64_t i = 0; i < count && !stores; ++i)
    values[i] = inside[i] != 0 ? elements[static_cast<int64_t>(offsets[i])] : 0;
  for (int64_t i = 0; i < count && stores; ++i) {
    if (inside[i] != 0) elements[static_cast<int64_t>(offsets[i])] = values[i];
  }
}

}  // namespace

Addressing::Addressing(const Evaluator& evaluator, const Evaluator::Plane* planes, int64_t columns)
    : evaluator_(evaluator), interpreter_(evaluator.interpreter_), planes_(planes), columns_(columns) {
  for (const Step& step : interpreter_.addressing_) {
    const bool has_plane =
        step.opcode == Opcode::kIndex || step.opcode == Opcode::kLoad || step.opcode == Opcode::kLoadAt;
    if (has_plane && (step.is_read || step.opcode != Opcode::kLoadAt) && planes[step.transfer.slot].row_stride != 0)
      are_rows_alike_ = false;
  }
}

const uint64_t* Addressing::computed_axes(const Step& step) const {
  return evaluator_.arguments_.uniforms + interpreter_.slots_.tensors()[step.transfer.slot].computed_axes;
}

void Addressing::report(int64_t place) const {
  uint64_t* counter = nullptr;
  std::memcpy(static_cast<void*>(&counter), &evaluator_.arguments_.uniforms[interpreter_.slots_.counter_slot()],
              sizeof counter);
  if (counter != nullptr) note_fault({.counters = counter - KC_COUNTER_BAD_INDEX}, KC_COUNTER_BAD_INDEX, place);
}

// ---- In segments ----

// The offsets that the axes which follow the range give.
Line Addressing::origins(const Step& step) const {
  const Evaluator::Plane& plane = planes_[step.transfer.slot];
  return {plane.offset + row_ * plane.row_stride + column_ * plane.column_stride, plane.column_stride};
}

// Nothing if the segment is outside the tensor.
std::optional<Line> Addressing::offsets_of(const Step& step) {
  Line offsets = origins(step);
  const uint64_t* axis = computed_axes(step);
  for (const int run : step.coordinates) {
    const Line coordinate = lines()[run];
    const auto size = static_cast<int64_t>(*axis++);
    const auto stride = static_cast<int64_t>(*axis++);
    if (!segment_.is_within(coordinate, {size})) return std::nullopt;
    offsets = {offsets.first + coordinate.first * stride,
               offsets.step + (segment_.length() > 1 ? coordinate.step * stride : 0)};
  }
  return offsets;
}

Line Addressing::element_along(const Step& step, Line offsets) {
  if (offsets.step != 0) segment_.make_irregular();
  return {integer_at(planes_[step.transfer.slot].data + offsets.first * step.transfer.bytes, step.type)};
}

Line Addressing::line_of(const Step& step) {
  if (step.opcode == Opcode::kConst) return {integer_at(evaluator_.values_[step.call.run], step.type)};
  if (step.opcode == Opcode::kIndex) return origins(step);
  if (step.opcode == Opcode::kLoad) return element_along(step, origins(step));
  if (step.opcode == Opcode::kLoadAt) {
    const std::optional<Line> offsets = offsets_of(step);
    return offsets && step.is_read ? element_along(step, *offsets) : Line{};
  }
  const auto [a, b, c] = step.call.operands;
  const std::array operands{lines()[a], lines()[b], lines()[c]};
  if (step.opcode == Opcode::kCheckIndex) {
    if (!segment_.is_within(operands[0], operands[1]))
      report(lesser(operands[2].first, operands[2][segment_.length() - 1]));
    return operands[0];
  }
  if (const std::optional<Line> line = segment_.apply(step.opcode, step.type, step.call.meaning.outcomes, operands))
    return *line;
  const kc_element others = step.opcode == Opcode::kSelect ? step.type : step.operand_type;
  return {call_once(step.call.map, step.call.meaning.outcomes, operands, {step.operand_type, others, others},
                    step.type)};
}

// Makes the segment one that has this place in it. One segment may serve many patches.
void Addressing::trace(int64_t row, int64_t column) {
  if (are_rows_alike_) row_ = row;
  if (row == row_ && column >= column_ && column < column_ + segment_.length()) return;
  row_ = row;
  column_ = column;
  segment_ = Segment(columns_ - column);
  for (const Step& step : interpreter_.addressing_) lines()[step.call.run] = line_of(step);
  for (const Step& step : interpreter_.indexed_stores_) offsets_of(step);
}

template <class Visit>
void Addressing::each_piece(const Patch& patch, const Visit& visit) {
  for (int64_t row = 0; row < patch.rows; ++row) {
    for (int64_t done = 0; done < patch.columns;) {
      trace(patch.row + row, patch.column + done);
      const int64_t skipped = patch.column + done - column_;
      const int64_t count = lesser(segment_.length() - skipped, patch.columns - done);
      visit(Piece{skipped, row * patch.columns + done, count});
      done += count;
    }
  }
}

void Addressing::load_piece(const Step& step, const Piece& piece, bool is_whole_patch) {
  const Interpreter::Transfer& transfer = step.transfer;
  char* run = evaluator_.memory_of(step.call.run);
  evaluator_.values_[step.call.run] = run;
  if (step.opcode != Opcode::kLoadAt) {
    const Line line = lines()[step.call.run];
    return fill(run, step.type, piece.at, {line[piece.skipped], line.step}, piece.count);
  }
  uint64_t zero = 0;
  Evaluator::Plane from{reinterpret_cast<char*>(&zero)};
  if (const std::optional<Line> offsets = offsets_of(step))
    from = {planes_[transfer.slot].data, (*offsets)[piece.skipped], 0, offsets->step};
  if (is_whole_patch) return evaluator_.load(transfer, from, {0, 0, 1, piece.count});
  copy_strided(evaluator_.memory_of(step.raw_run) + piece.at * transfer.bytes, {0, 1},
               from.data + from.offset * transfer.bytes, {0, from.column_stride}, 1, piece.count, transfer.bytes);
}

int64_t Addressing::trace_from(int64_t row, int64_t column) {
  trace(row, column);
  return segment_.is_irregular() ? 0 : column_ + segment_.length() - column;
}

bool Addressing::stream_segment(int64_t column) {
  static constexpr uint64_t kZero = 0;
  for (const Step& step : interpreter_.addressing_) {
    if (!step.is_exported) continue;
    jit::Stream& stream = evaluator_.streams_[step.exported.stream];
    if (step.opcode != Opcode::kLoadAt) {
      const Line& line = lines()[step.call.run];
      if (line.step != 0) return false;
      stream = {reinterpret_cast<uintptr_t>(&line.first)};
    } else if (const std::optional<Line> offsets = offsets_of(step)) {
      if (offsets->step != 0 && offsets->step != 1) return false;
      const Evaluator::Plane& plane = planes_[step.transfer.slot];
      evaluator_.stream_in_place(step.exported,
                                 {plane.data, (*offsets)[column - column_], plane.row_stride, offsets->step}, {});
    } else {
      stream = {reinterpret_cast<uintptr_t>(&kZero)};
    }
  }
  return true;
}

// ---- A place at a time ----

void Addressing::move_elements(const Step& step, const Patch& patch, char* run) const {
  const Evaluator::Plane& plane = planes_[step.transfer.slot];
  uint64_t offsets[Interpreter::kRun];
  uint64_t inside[Interpreter::kRun];
  int64_t count = 0;
  for (int64_t row = patch.row; row < patch.row + patch.rows; ++row) {
    for (int64_t column = patch.column; column < patch.column + patch.columns; ++column) {
      inside[count] = UINT64_MAX;
      offsets[count++] = plane.offset + row * plane.row_stride + column * plane.column_stride;
    }
  }
  const uint64_t* axis = computed_axes(step);
  for (const int value : step.coordinates) {
    const auto* coordinates = static_cast<const uint64_t*>(evaluator_.values_[value]);
    interpreter_.add_axis_(offsets, inside, coordinates, axis[0], axis[1], count);
    axis += 2;
  }
  const int bytes = step.transfer.bytes;
  const auto move = bytes == 8   ? move_each<uint64_t>
                    : bytes == 4 ? move_each<uint32_t>
                    : bytes == 2 ? move_each<uint16_t>
                                 : move_each<uint8_t>;
  move(step.opcode == Opcode::kStoreAt, plane.data, run, offsets, inside, count);
}

void Addressing::load_places(const Patch& patch) const {
  const int64_t count = patch.rows * patch.columns;
  for (const Step& step : interpreter_.addressing_) {
    if (step.call.map != nullptr) {
      evaluator_.run_calls({&step.call, 1}, count);
    } else if (step.opcode == Opcode::kLoadAt) {
      if (!step.is_read && !step.is_exported) continue;
      char* run = evaluator_.memory_of(step.call.run);
      evaluator_.values_[step.call.run] = run;
      move_elements(step, patch, evaluator_.memory_of(step.raw_run));
      if (step.transfer.convert != nullptr) step.transfer.convert(run, evaluator_.memory_of(step.raw_run), count);
    } else if (step.opcode == Opcode::kCheckIndex) {
      const auto operand = [&](int i) {
        return static_cast<const int64_t*>(evaluator_.values_[step.call.operands[i]]);
      };
      const int64_t* indices = operand(0);
      const int64_t* sizes = operand(1);
      for (int64_t i = 0; i < count; ++i) {
        if (indices[i] < 0 || indices[i] >= sizes[i]) report(operand(2)[i]);
      }
    } else if (step.opcode != Opcode::kConst) {
      evaluator_.load(step.transfer, planes_[step.transfer.slot], patch);
    }
  }
}

// ---- Either way ----

void Addressing::load(const Patch& patch) {
  is_traced_ = interpreter_.is_traceable_ && columns_ >= kShortestTracedRow;
  if (is_traced_) trace(patch.row, patch.column);
  is_traced_ = is_traced_ && !segment_.is_irregular();
  if (!is_traced_) return load_places(patch);
  const int64_t count = patch.rows * patch.columns;
  bool is_whole = false;
  each_piece(patch, [&](const Piece& piece) {
    is_whole = piece.count == count;
    for (const Step& step : interpreter_.addressing_) {
      if (step.is_exported) load_piece(step, piece, is_whole);
    }
  });
  for (const Step& step : interpreter_.addressing_) {
    if (!is_whole && step.is_exported && step.raw_run != step.call.run)
      step.transfer.convert(evaluator_.memory_of(step.call.run), evaluator_.memory_of(step.raw_run), count);
  }
}

void Addressing::store(const Patch& patch) {
  for (const Step& step : interpreter_.indexed_stores_) {
    const Interpreter::Transfer& transfer = step.transfer;
    char* run = evaluator_.staging();
    std::memcpy(run, evaluator_.values_[transfer.run], patch.rows * patch.columns * transfer.bytes);
    if (!is_traced_) {
      move_elements(step, patch, run);
      continue;
    }
    each_piece(patch, [&](const Piece& piece) {
      const std::optional<Line> offsets = offsets_of(step);
      if (!offsets) return;
      copy_strided(planes_[transfer.slot].data + (*offsets)[piece.skipped] * transfer.bytes, {0, offsets->step},
                   run + piece.at * transfer.bytes, {0, 1}, 1, piece.count, transfer.bytes);
    });
  }
}

}  // namespace kernelc::cpu
