#include "backends/cpu/fusion/segment.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "numerics/functions/opcodes.hpp"

namespace kernelc::cpu {
namespace {

using backends::Opcode;
namespace opcodes = numerics::opcodes;

// So that the difference of two steps cannot overflow.
constexpr int64_t kLongestStep = int64_t{1} << 61;
// Segments shorter than this cost more to trace than their places cost to compute.
constexpr int64_t kShortestPeriod = 16;

Line difference(Line a, Line b) { return {opcodes::subi(a.first, b.first), a.step - b.step}; }

}  // namespace

void Segment::make_irregular() {
  is_irregular_ = is_irregular_ || length_ > 1;
  length_ = 1;
}

bool Segment::less(Line a, Line b) {
  const bool is_less = a.first < b.first;
  if (is_less == (a[length_ - 1] < b[length_ - 1])) return is_less;
  // The gap may be 2^63 or more.
  const auto gap = static_cast<uint64_t>(is_less ? difference(b, a).first : difference(a, b).first);
  const auto closing = static_cast<uint64_t>(std::abs(a.step - b.step));
  length_ = static_cast<int64_t>((is_less ? gap - 1 : gap) / closing) + 1;
  return is_less;
}

bool Segment::compare(Line a, Line b, int64_t outcomes) {
  const auto holds = [&](backends::Outcome outcome) { return (outcomes & outcome) != 0; };
  if (holds(backends::kAsUnsigned)) {
    const bool is_a_negative = less(a, {});
    if (is_a_negative != less(b, {})) return holds(is_a_negative ? backends::kGreater : backends::kLess);
  }
  const bool if_equal = holds(backends::kEqual);
  if (holds(backends::kLess) != if_equal && less(a, b)) return !if_equal;
  if (holds(backends::kGreater) != if_equal && less(b, a)) return !if_equal;
  return if_equal;
}

std::optional<Line> Segment::divided(Line x, Line divisor, bool gives_remainder) {
  if (divisor.step != 0 || divisor.first / kShortestPeriod < std::max<int64_t>(std::abs(x.step), 1) || less(x, {}))
    return std::nullopt;
  const Line remainder{x.first % divisor.first, x.step};
  is_within(remainder, divisor);
  return gives_remainder ? remainder : Line{x.first / divisor.first};
}

std::optional<Line> Segment::linear_result(Opcode opcode, int64_t outcomes, const std::array<Line, 3>& operands) {
  const auto& [a, b, c] = operands;
  switch (opcode) {
    case Opcode::kAddi:
      return Line{opcodes::addi(a.first, b.first), a.step + b.step};
    case Opcode::kSubi:
      return difference(a, b);
    case Opcode::kMuli:
      if (a.step != 0 && b.step != 0) return std::nullopt;
      return Line{opcodes::muli(a.first, b.first), opcodes::muli(a.first, b.step) | opcodes::muli(a.step, b.first)};
    case Opcode::kMinsi:
      return less(a, b) ? a : b;
    case Opcode::kMinui:
      return compare(a, b, backends::kLess | backends::kAsUnsigned) ? a : b;
    case Opcode::kMaxsi:
      return less(a, b) ? b : a;
    case Opcode::kAbsi:
      return less(a, {}) ? difference({}, a) : a;
    case Opcode::kSelect:
      return a.first != 0 ? b : c;
    case Opcode::kCmpi:
      return Line{compare(a, b, outcomes) ? 1 : 0};
    case Opcode::kCast:
      return a;
    case Opcode::kRemsi:
    case Opcode::kDivsi:
    case Opcode::kFloordivsi:
      return divided(a, b, opcode == Opcode::kRemsi);
    default:
      return std::nullopt;
  }
}

bool Segment::stays_in_range(Line line, kc_element type) const {
  int64_t last = 0;
  if (line.step > kLongestStep || line.step < -kLongestStep ||
      __builtin_mul_overflow(line.step, length_ - 1, &last) || __builtin_add_overflow(line.first, last, &last)) {
    return false;
  }
  return type != KC_ELEMENT_I32 || (std::in_range<int32_t>(line.first) && std::in_range<int32_t>(last));
}

std::optional<Line> Segment::apply(Opcode opcode, kc_element type, int64_t outcomes,
                                   const std::array<Line, 3>& operands) {
  if (std::ranges::all_of(operands, [](Line line) { return line.step == 0; })) return std::nullopt;
  const bool is_number = type != KC_ELEMENT_I1;
  const std::optional<Line> line =
      is_number || opcode == Opcode::kCmpi ? linear_result(opcode, outcomes, operands) : std::nullopt;
  if (line && stays_in_range(*line, type)) return line;
  make_irregular();
  return std::nullopt;
}

}  // namespace kernelc::cpu
