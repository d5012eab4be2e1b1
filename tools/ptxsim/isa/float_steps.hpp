// Steps that float arithmetic, comparisons and conversions share.
#pragma once

#include <cmath>

#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/narrow_float.hpp"

namespace kernelc::ptxsim {

// f32 arithmetic returns one NaN, whatever went in.
inline float canonical(float value) { return std::isnan(value) ? std::bit_cast<float>(0x7fffffff) : value; }
inline double canonical(double value) { return value; }

// -0 is below +0. A NaN loses to a number, unless NaNs are kept.
template <class T>
T float_extreme(T x, T y, bool largest, bool keep_nan) {
  const bool x_below = x < y || (x == y && std::signbit(x));
  const T of_numbers = x_below != largest ? x : y;
  return canonical(std::isnan(x) ? (keep_nan ? x : y) : std::isnan(y) ? (keep_nan ? y : x) : of_numbers);
}

struct Narrowing {
  Type type;
  Rounding rounding = Rounding::kNearest;
  bool saturate = false;
};

std::optional<Rounding> take_rounding(Decoder& decoder);
// Makes the instruction just emitted run in that rounding mode of the host.
void round_last(Decoder& decoder, Rounding rounding);

Slot flushed(Decoder& decoder, Slot value, Type type);  // Subnormals become zeros.
Slot as_double(Decoder& decoder, Slot value, Type type);
Slot from_double(Decoder& decoder, Slot value, Narrowing narrowing);
Slot clamped_to_unit(Decoder& decoder, Slot value);  // An f32 or f64.
Slot rectified(Decoder& decoder, Slot value);        // An f64.

ptxsim_instruction_class class_of(Type type);

}  // namespace kernelc::ptxsim
