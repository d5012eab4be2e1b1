// Integer arithmetic on a whole stretch of a row at once.
//
// Coordinates mostly rise evenly along a row, except at a few places such as the seam of a roll. So an integer is
// held as a Line, and each comparison ends the stretch where its outcome would change. For `index - 3 < 0`, a
// segment that starts at column 0 ends at column 3, and the next one runs to the end of the row.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "backends/common/fusion/fused_expr.hpp"

namespace kernelc::cpu {

// The value at place i of a segment is first + i * step. It never wraps around there. An i1 is 0 or 1.
struct Line {
  int64_t first = 0;
  int64_t step = 0;

  int64_t operator[](int64_t i) const { return first + i * step; }
};

inline bool can_be_line(kc_element type) {
  return type == KC_ELEMENT_I64 || type == KC_ELEMENT_I32 || type == KC_ELEMENT_I1;
}

// It only ever gets shorter, so the Lines that were worked out earlier stay true.
class Segment {
 public:
  explicit Segment(int64_t length) : length_(length) {}

  int64_t length() const { return length_; }
  // Whether it was cut to one place because some value is no Line.
  bool is_irregular() const { return is_irregular_; }
  void make_irregular();

  bool less(Line a, Line b);
  // Whether 0 <= x < size.
  bool is_within(Line x, Line size) { return !less(x, {}) && less(x, size); }

  // The result of an instruction of that type. Nothing if there is no rule for it, and the operands are then
  // constant over the segment.
  std::optional<Line> apply(backends::Opcode opcode, kc_element type, int64_t outcomes,
                            const std::array<Line, 3>& operands);

 private:
  std::optional<Line> linear_result(backends::Opcode opcode, int64_t outcomes, const std::array<Line, 3>& operands);
  std::optional<Line> divided(Line x, Line divisor, bool gives_remainder);
  bool compare(Line a, Line b, int64_t outcomes);
  bool stays_in_range(Line line, kc_element type) const;

  int64_t length_;
  bool is_irregular_ = false;
};

}  // namespace kernelc::cpu
