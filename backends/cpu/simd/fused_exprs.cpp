// The loops of arithmetic on floats and doubles, of the commonest functions of floats, and of narrow floats' casts.
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/simd/double_functions.hpp"
#include "backends/cpu/simd/functions.hpp"

namespace kernelc::cpu::KC_PATH {
namespace {

using backends::Opcode;
using KC_PATH::square_root;
using wide::square_root;

// Calls Function with as many vectors as it takes.
template <class Vector, auto Function>
[[gnu::flatten]] void map(void* out, const MapOperands& in, int64_t count) {
  const MapOperands runs = in;
  const int64_t bytes = count * static_cast<int64_t>(sizeof(Vector{}[0]));
#pragma GCC unroll 2
  for (int64_t at = 0; at < bytes; at += sizeof(Vector)) {
    const auto operand = [&](int i) { return load<Vector>(static_cast<const char*>(runs.runs[i]) + at); };
    char* to = static_cast<char*>(out) + at;
    if constexpr (requires { Function(Vector{}); }) {
      save(to, Function(operand(0)));
    } else if constexpr (requires { Function(Vector{}, Vector{}); }) {
      save(to, Function(operand(0), operand(1)));
    } else {
      save(to, Function(operand(0), operand(1), operand(2)));
    }
  }
}

// Taken both ways round, two zeros give both their signs.
template <class Vector>
Vector greater_of(Vector a, Vector b) {
  using Bits = decltype(a < b);
  return Vector(Bits(most(a, b)) & Bits(most(b, a)));
}

template <class Vector>
Vector lesser_of(Vector a, Vector b) {
  using Bits = decltype(a < b);
  return Vector(Bits(least(a, b)) | Bits(least(b, a)));
}

// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
template <class Vector, auto Choose>
Vector keeping_nan(Vector a, Vector b) {
  return ((a != a) | (b != b)) ? a + b : Choose(a, b);
}

template <class Vector, auto Choose>
Vector skipping_nan(Vector a, Vector b) {
  return a != a ? b : b != b ? a : Choose(a, b);
}
// NOLINTEND(misc-redundant-expression)

template <class Vector>
Vector copy_sign(Vector size, Vector x) {
  using Bits = decltype(size < x);
  return Vector(Bits(magnitude(size)) | (Bits(x) ^ Bits(magnitude(x))));
}

// From 2^23 or 2^52 on, every number is whole. Below, adding that has the adder round to the nearest even one.
template <class Vector>
Vector nearest_whole(Vector size) {
  const Vector whole = Vector{} + (sizeof size[0] == sizeof(float) ? 0x1p23F : 0x1p52F);
  return size < whole ? (size + whole) - whole : size;
}

template <class Vector>
Vector round_even(Vector x) {
  return copy_sign(nearest_whole(magnitude(x)), x);
}

template <class Vector>
Vector round_down(Vector x) {
  const Vector nearest = round_even(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <class Vector>
Vector round_to_zero(Vector x) {
  return copy_sign(round_down(magnitude(x)), x);
}

template <class Vector>
Vector round_half_away(Vector x) {
  const Vector below = round_down(magnitude(x));
  return copy_sign(magnitude(x) - below >= 0.5F ? below + 1 : below, x);
}

template <class Vector>
Map arithmetic(Opcode opcode) {
  if (opcode == Opcode::kSqrt) return map<Vector, [](Vector x) { return square_root(x); }>;
  if (opcode == Opcode::kRsqrt) return map<Vector, [](Vector x) { return 1 / square_root(x); }>;
  if (opcode == Opcode::kCopysign) return map<Vector, copy_sign<Vector>>;
  if (opcode == Opcode::kRoundeven) return map<Vector, round_even<Vector>>;
  if (opcode == Opcode::kFloor) return map<Vector, round_down<Vector>>;
  if (opcode == Opcode::kCeil) return map<Vector, [](Vector x) { return -round_down(-x); }>;
  if (opcode == Opcode::kTrunc) return map<Vector, round_to_zero<Vector>>;
  if (opcode == Opcode::kRound) return map<Vector, round_half_away<Vector>>;
  if (opcode == Opcode::kAddf) return map<Vector, [](Vector a, Vector b) { return a + b; }>;
  if (opcode == Opcode::kSubf) return map<Vector, [](Vector a, Vector b) { return a - b; }>;
  if (opcode == Opcode::kMulf) return map<Vector, [](Vector a, Vector b) { return a * b; }>;
  if (opcode == Opcode::kDivf) return map<Vector, [](Vector a, Vector b) { return a / b; }>;
  if (opcode == Opcode::kFma) return map<Vector, [](Vector a, Vector b, Vector c) { return fused(a, b, c); }>;
  if (opcode == Opcode::kNegf) return map<Vector, [](Vector x) { return -x; }>;
  if (opcode == Opcode::kAbsf) return map<Vector, [](Vector x) { return magnitude(x); }>;
  if (opcode == Opcode::kMaximumf) return map<Vector, keeping_nan<Vector, greater_of<Vector>>>;
  if (opcode == Opcode::kMinimumf) return map<Vector, keeping_nan<Vector, lesser_of<Vector>>>;
  if (opcode == Opcode::kMaxnumf) return map<Vector, skipping_nan<Vector, greater_of<Vector>>>;
  if (opcode == Opcode::kMinnumf) return map<Vector, skipping_nan<Vector, lesser_of<Vector>>>;
  return nullptr;
}

void compare(void* out, const MapOperands& in, int64_t count) {
  const auto predicate = [&](backends::Outcome outcome) {
    return Words{} + ((in.outcomes & outcome) != 0 ? 1 : 0);
  };
  const Words less = predicate(backends::kLess);
  const Words equal = predicate(backends::kEqual);
  const Words above = predicate(backends::kGreater);
  const Words unordered = predicate(backends::kUnordered);
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Floats a = load_floats(static_cast<const float*>(in.runs[0]) + i);
    const Floats b = load_floats(static_cast<const float*>(in.runs[1]) + i);
    save(static_cast<bool*>(out) + i, to_bytes(a < b ? less : a == b ? equal : a > b ? above : unordered));
  }
}

void select(void* out, const MapOperands& in, int64_t count) {
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Words condition = to_words(load<Bytes>(static_cast<const bool*>(in.runs[0]) + i));
    const Floats a = load_floats(static_cast<const float*>(in.runs[1]) + i);
    const Floats b = load_floats(static_cast<const float*>(in.runs[2]) + i);
    save(static_cast<float*>(out) + i, condition != 0 ? a : b);
  }
}

Map f32_map(Opcode opcode) {
  if (opcode == Opcode::kExp) return map<Floats, exp>;
  if (opcode == Opcode::kExp2) return map<Floats, exp2>;
  if (opcode == Opcode::kLog) return map<Floats, log>;
  if (opcode == Opcode::kTanh) return map<Floats, tanh>;
  if (opcode == Opcode::kErf) return map<Floats, erf>;
  if (opcode == Opcode::kCmpf) return compare;
  if (opcode == Opcode::kSelect) return select;
  return arithmetic<Floats>(opcode);
}

// A byte for each lane of doubles.
using FewBytes = int8_t __attribute__((vector_size(kLanes)));

void compare_doubles(void* out, const MapOperands& in, int64_t count) {
  const auto predicate = [&](backends::Outcome outcome) {
    return Longs{} + ((in.outcomes & outcome) != 0 ? 1 : 0);
  };
  const Longs less = predicate(backends::kLess);
  const Longs equal = predicate(backends::kEqual);
  const Longs above = predicate(backends::kGreater);
  const Longs unordered = predicate(backends::kUnordered);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto a = load<Doubles>(static_cast<const double*>(in.runs[0]) + i);
    const auto b = load<Doubles>(static_cast<const double*>(in.runs[1]) + i);
    const Longs holds = a < b ? less : a == b ? equal : a > b ? above : unordered;
    save(static_cast<bool*>(out) + i, __builtin_convertvector(holds, FewBytes));
  }
}

// Each lane looks at its own byte of the conditions.
void select_doubles(void* out, const MapOperands& in, int64_t count) {
  Longs own_bit{};
  for (int lane = 0; lane < kLanes; ++lane) own_bit[lane] = int64_t{1} << 8 * lane;
  for (int64_t i = 0; i < count; i += kLanes) {
    int64_t conditions = 0;
    __builtin_memcpy(&conditions, static_cast<const bool*>(in.runs[0]) + i, kLanes);
    const auto a = load<Doubles>(static_cast<const double*>(in.runs[1]) + i);
    const auto b = load<Doubles>(static_cast<const double*>(in.runs[2]) + i);
    save(static_cast<double*>(out) + i, (own_bit & conditions) != 0 ? a : b);
  }
}

Map f64_map(Opcode opcode) {
  if (opcode == Opcode::kCmpf) return compare_doubles;
  return opcode == Opcode::kSelect ? select_doubles : arithmetic<Doubles>(opcode);
}

template <class To, class From>
void convert(void* to, const void* from, int64_t count) {
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(from);
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) save_floats(out + i, load_floats(in + i));
  if (i < count) save_floats(out + i, load_floats(in + i, count - i), count - i);
}

template <class Visit>
auto with_narrow_type(kc_element element, const Visit& visit) {
  if (element == KC_ELEMENT_F16) return visit(F16{});
  if (element == KC_ELEMENT_BF16) return visit(BF16{});
  if (element == KC_ELEMENT_F8E4M3FN) return visit(E4M3{});
  return element == KC_ELEMENT_F8E5M2 ? visit(E5M2{}) : visit(E8M0{});
}

Map rounding(kc_element element) {
  return with_narrow_type(element, []<class T>(T) -> Map { return map<Floats, rounded_to<T>>; });
}

Convert widening(kc_element element) {
  return with_narrow_type(element, []<class T>(T) -> Convert { return convert<float, T>; });
}

Convert narrowing(kc_element element) {
  return with_narrow_type(element, []<class T>(T) -> Convert { return convert<T, float>; });
}

// A value of E5M2 is the upper byte of an f16.
void store_exact_e5m2(void* to, const void* from, int64_t count) {
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const int64_t some = lesser(kFloatLanes, count - i);
    const Bytes bits = to_bytes(to_words(to_f16(load_floats(static_cast<const float*>(from) + i, some))) >> 8);
    __builtin_memcpy(static_cast<uint8_t*>(to) + i, &bits, some);
  }
}

void load_bools(void* to, const void* from, int64_t count) {
  auto* out = static_cast<uint8_t*>(to);
  const auto* in = static_cast<const uint8_t*>(from);
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) save(out + i, (load<Bytes>(in + i) != 0) & 1);
  for (; i < count; ++i) out[i] = in[i] != 0 ? 1 : 0;
}

template <Convert Function>
void as_map(void* out, const MapOperands& in, int64_t count) {
  Function(out, in.runs[0], count);
}

Map bits_map(kc_element element, bool to_bits) {
  if (element == KC_ELEMENT_F8E5M2 && to_bits) return as_map<store_exact_e5m2>;
  return with_narrow_type(
      element, [&]<class T>(T) -> Map { return to_bits ? as_map<convert<T, float>> : as_map<convert<float, T>>; });
}

}  // namespace

extern constexpr ExprKernels kExprKernels{f32_map,   f64_map,  rounding,         widening,
                                          narrowing, bits_map, store_exact_e5m2, load_bools};

}  // namespace kernelc::cpu::KC_PATH
