// The loops of the opcodes on integers, of the casts, and of gathers. They are plain loops over whole units, with
// no branch in them, which the compiler turns into vector code.
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "numerics/functions/opcodes.hpp"

namespace kernelc::cpu::KC_PATH {
namespace {

using backends::Opcode;
using numerics::bits_of;
using numerics::double_from;
using numerics::greater;
using numerics::lesser;
using namespace numerics::opcodes;

// The padding of a run may hold any byte, which is no bool.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// Calls Function with as many operands as it takes.
template <class In, auto Function>
auto at(const Stored<In>* a, const Stored<In>* b, int64_t i) {
  if constexpr (requires { Function(In{}, In{}); }) {
    return Function(static_cast<In>(a[i]), static_cast<In>(b[i]));
  } else {
    return Function(static_cast<In>(a[i]));
  }
}

template <class Out, class In, auto Function>
void map_unit(Stored<Out>* __restrict out, const Stored<In>* a, const Stored<In>* b) {
  for (int64_t i = 0; i < kRunUnit; ++i) out[i] = static_cast<Out>(at<In, Function>(a, b, i));
}

// `Quick` stands for `Exact` in each unit for all of whose places `Excess` is 0.
template <class Out, class In, auto Exact, auto Quick = Exact, auto Excess = [](In) { return 0; }>
[[gnu::flatten]] void map(void* out, const MapOperands& in, int64_t count) {
  auto* results = static_cast<Stored<Out>*>(out);
  const auto* a = static_cast<const Stored<In>*>(in.runs[0]);
  const auto* b = static_cast<const Stored<In>*>(in.runs[1]);
  for (int64_t first = 0; first < count; first += kRunUnit) {
    uint64_t excess = count == 1 ? 1 : 0;
    if (count > 1) {
      for (int64_t i = 0; i < kRunUnit; ++i) excess |= at<In, Excess>(a + first, b + first, i);
    }
    if (excess == 0) {
      map_unit<Out, In, Quick>(results + first, a + first, b + first);
      continue;
    }
    for (int64_t i = first; i < lesser(first + kRunUnit, count); ++i)
      results[i] = static_cast<Out>(at<In, Exact>(a, b, i));
  }
}

template <class T>
void select_unit(T* __restrict out, const uint8_t* condition, const T* a, const T* b) {
  for (int64_t i = 0; i < kRunUnit; ++i) {
    const T first = a[i];
    const T second = b[i];
    out[i] = condition[i] != 0 ? first : second;
  }
}

template <class T>
[[gnu::flatten]] void select(void* out, const MapOperands& in, int64_t count) {
  auto* results = static_cast<T*>(out);
  const auto* condition = static_cast<const uint8_t*>(in.runs[0]);
  const auto* a = static_cast<const T*>(in.runs[1]);
  const auto* b = static_cast<const T*>(in.runs[2]);
  if (count == 1) *results = *(*condition != 0 ? a : b);
  for (int64_t i = 0; count > 1 && i < count; i += kRunUnit) select_unit(results + i, condition + i, a + i, b + i);
}

// ---- Through doubles, which hold small integers exactly. AVX2 has no instruction for these. ----

constexpr double kShifter = 0x1.8p52;

// Each is 0 if the magnitude is below about 2^50.
uint64_t excess_of(int64_t x) { return (static_cast<uint64_t>(x) + (uint64_t{1} << 50)) >> 51; }
uint64_t excess_of(uint64_t x) { return x >> 50; }
uint64_t excess_of(double x) { return (bits_of(0x1p50) - (bits_of(x) & INT64_MAX)) >> 63; }

double to_double(int64_t x) { return double_from(bits_of(kShifter) + x) - kShifter; }
int64_t nearest(double x) { return static_cast<int64_t>(bits_of(x + kShifter) - bits_of(kShifter)); }

int64_t toward_zero(double x) {
  const double size = __builtin_fabs(x);
  const int64_t whole = nearest(size) - (size + kShifter - kShifter > size ? 1 : 0);
  return static_cast<int64_t>(bits_of(x)) < 0 ? -whole : whole;
}

template <bool Unsigned, class T>
auto widened(T x) {
  if constexpr (Unsigned) {
    return uint64_t{as_unsigned(x)};
  } else {
    return int64_t{as_signed(x)};
  }
}

// ---- Division ----

enum class Wanted { kQuotient, kRemainder, kFloor, kCeiling };

template <Wanted What>
int64_t divided(int64_t a, int64_t b) {
  const int64_t has_divisor = b == 0 ? 0 : -1;
  const int64_t whole = has_divisor & toward_zero(to_double(a) / to_double(b | (~has_divisor & 1)));
  const int64_t rest = nearest(to_double(a) - to_double(whole) * to_double(b));
  if constexpr (What == Wanted::kQuotient) return whole;
  if constexpr (What == Wanted::kRemainder) return rest;
  const int64_t step = has_divisor & (rest != 0 ? 1 : 0);
  return What == Wanted::kFloor ? whole - ((a ^ b) < 0 ? step : 0) : whole + ((a ^ b) < 0 ? 0 : step);
}

template <class T, auto Exact, Wanted What, bool Unsigned = false>
constexpr Map kDivision =
    map<T, T, [](T a, T b) { return Exact(a, b); },
        [](T a, T b) { return wrapped<T>(divided<What>(widened<Unsigned>(a), widened<Unsigned>(b))); },
        [](T a, T b) {
          return sizeof(T) < 8 ? 0 : excess_of(widened<Unsigned>(a)) | excess_of(widened<Unsigned>(b));
        }>;

// ---- Counts of bits ----

template <class Word>
Word ones_in(Word x) {
  constexpr Word kAll = ~Word{0};
  x -= x >> 1 & kAll / 3;
  x = (x & kAll / 5) + (x >> 2 & kAll / 5);
  x = (x + (x >> 4)) & kAll / 17;
  x += x >> 8;
  x += x >> 16;
  return (x + (x >> 16 >> 16)) & 0x7F;
}

template <class Word>
Word length_of(Word x) {
  x |= x >> 1;
  x |= x >> 2;
  x |= x >> 4;
  x |= x >> 8;
  x |= x >> 16;
  return ones_in(x | x >> 16 >> 16);
}

// ---- Casts ----

template <class To, class From, bool Unsigned>
Map float_to_integer() {
  constexpr auto kExact = [](From x) { return truncated<To, Unsigned>(x); };
  constexpr auto kQuick = [](From x) {
    constexpr int kBits = kWidth<To> < 52 ? kWidth<To> : 52;
    constexpr int64_t kLeast = Unsigned || std::is_same_v<To, uint8_t> ? 0 : -(int64_t{1} << (kBits - 1));
    constexpr int64_t kMost = kBits == 1 ? 1 : kLeast + (int64_t{1} << kBits) - 1;
    return lesser(greater(toward_zero(x), kLeast), kMost);
  };
  return map<To, From, kExact, kQuick, [](From x) { return excess_of(double{x}); }>;
}

// For a double in the range of normal floats.
float quickly_rounded_to_odd(double x) {
  constexpr uint64_t kDropped = (uint64_t{1} << 29) - 1;
  return static_cast<float>(double_from((bits_of(x) | ((bits_of(x) & kDropped) + kDropped)) & ~kDropped));
}

template <class From, bool Unsigned>
Map cast_to_narrow() {
  if constexpr (std::is_floating_point_v<From>) {
    constexpr auto kExcess = [](double x) {
      const uint64_t size = bits_of(x) & INT64_MAX;
      return (((size - bits_of(0x1p-126)) & -size) | (bits_of(0x1p127) - size)) >> 63;
    };
    return map<float, double, [](double x) { return rounded_to_odd(x); }, quickly_rounded_to_odd, kExcess>;
  } else {
    return map<float, From, integer_rounded_to_odd<Unsigned, From>,
               [](From x) { return quickly_rounded_to_odd(to_double(widened<Unsigned>(x))); },
               [](From x) { return sizeof x < 8 ? 0 : excess_of(widened<Unsigned>(x)); }>;
  }
}

template <class To, class From, bool Unsigned>
Map cast() {
  if constexpr (std::is_floating_point_v<From> && std::is_floating_point_v<To>) {
    return map<To, From, [](From x) { return x; }>;
  } else if constexpr (std::is_floating_point_v<From>) {
    return float_to_integer<To, From, Unsigned>();
  } else if constexpr (!std::is_floating_point_v<To>) {
    return map<To, From, [](From x) { return wrapped<To>(value_of<Unsigned>(x)); }>;
  } else if constexpr (sizeof(From) < 8) {
    return map<To, From, [](From x) { return value_of<Unsigned>(x); }>;
  } else {
    return map<To, From, value_of<Unsigned, From>, to_double,
               [](From x) { return excess_of(widened<Unsigned>(x)); }>;
  }
}

// ---- Choosing a loop ----

// Calls visit with a value of the type that a run has for the element.
template <class Visit>
Map with_run_type(kc_element element, const Visit& visit) {
  if (element == KC_ELEMENT_F64) return visit(double{});
  if (element == KC_ELEMENT_I64) return visit(int64_t{});
  if (element == KC_ELEMENT_I32) return visit(int32_t{});
  if (element == KC_ELEMENT_I16) return visit(int16_t{});
  if (element == KC_ELEMENT_I8) return visit(int8_t{});
  if (element == KC_ELEMENT_UI8) return visit(uint8_t{});
  return element == KC_ELEMENT_I1 ? visit(bool{}) : visit(float{});
}

template <class From, bool Unsigned>
Map cast_map(kc_element to) {
  return with_run_type(to, [&]<class To>(To) {
    constexpr bool kUnsigned = Unsigned || kIsUnsigned<From>;
    const bool is_narrow = std::is_same_v<To, float> && to != KC_ELEMENT_F32;
    return is_narrow ? cast_to_narrow<From, kUnsigned>() : cast<To, From, kUnsigned>();
  });
}

template <class T, bool Unsigned>
Map comparison(int64_t outcomes) {
  using namespace backends;
  using Value = std::conditional_t<Unsigned, decltype(as_unsigned(T{})), decltype(as_signed(T{}))>;
  static constexpr auto kOf = [](T x) { return static_cast<Value>(widened<Unsigned>(x)); };
  if (outcomes == kLess) return map<bool, T, [](T a, T b) { return kOf(a) < kOf(b); }>;
  if (outcomes == kGreater) return map<bool, T, [](T a, T b) { return kOf(b) < kOf(a); }>;
  if (outcomes == (kLess | kEqual)) return map<bool, T, [](T a, T b) { return kOf(a) <= kOf(b); }>;
  if (outcomes == (kGreater | kEqual)) return map<bool, T, [](T a, T b) { return kOf(b) <= kOf(a); }>;
  return nullptr;
}

#define KC_BINARY(opcode, result) \
  case Opcode::opcode:            \
    return map<T, T, [](T a, T b) { return result; }>;
#define KC_UNARY(opcode, result) \
  case Opcode::opcode:           \
    return map<T, T, [](T a) { return wrapped<T>(result); }>;

template <class T>
Map arithmetic(Opcode opcode, int64_t outcomes) {
  using enum Wanted;
  switch (opcode) {
    KC_BINARY(kAddi, addi(a, b))
    KC_BINARY(kSubi, subi(a, b))
    KC_BINARY(kMuli, muli(a, b))
    KC_BINARY(kMaxsi, maxsi(a, b))
    KC_BINARY(kMaxui, maxui(a, b))
    KC_BINARY(kMinsi, minsi(a, b))
    KC_BINARY(kMinui, minui(a, b))
    KC_BINARY(kAndi, andi(a, b))
    KC_BINARY(kOri, ori(a, b))
    KC_BINARY(kXori, xori(a, b))
    KC_BINARY(kShli, shli(a, b))
    KC_BINARY(kShrsi, shrsi(a, b))
    KC_BINARY(kShrui, shrui(a, b))
    KC_UNARY(kAbsi, absi(a))
    KC_UNARY(kCtlz, kWidth<T> - length_of(as_unsigned(a)))
    KC_UNARY(kCttz, ones_in(as_unsigned(wrapped<T>((as_unsigned(a) - 1) & ~as_unsigned(a)))))
    KC_UNARY(kCtpop, ones_in(as_unsigned(a)))
    case Opcode::kDivsi:
      return kDivision<T, divsi<T>, kQuotient>;
    case Opcode::kDivui:
      return kDivision<T, divui<T>, kQuotient, true>;
    case Opcode::kRemsi:
      return kDivision<T, remsi<T>, kRemainder>;
    case Opcode::kRemui:
      return kDivision<T, remui<T>, kRemainder, true>;
    case Opcode::kFloordivsi:
      return kDivision<T, floordivsi<T>, kFloor>;
    case Opcode::kCeildivsi:
      return kDivision<T, ceildivsi<T>, kCeiling>;
    case Opcode::kCeildivui:
      return kDivision<T, ceildivui<T>, kCeiling, true>;
    case Opcode::kSelect:
      return select<Stored<T>>;
    case Opcode::kCmpi:
      if (outcomes == backends::kEqual) return map<bool, T, [](T a, T b) { return a == b; }>;
      if (outcomes == (backends::kLess | backends::kGreater)) return map<bool, T, [](T a, T b) { return a != b; }>;
      return (outcomes & backends::kAsUnsigned) != 0 ? comparison<T, true>(outcomes - backends::kAsUnsigned)
                                                     : comparison<T, false>(outcomes);
    default:
      return nullptr;
  }
}

#undef KC_UNARY
#undef KC_BINARY

Map integer_map(const MapMeaning& meaning) {
  const Opcode opcode = meaning.opcode;
  return with_run_type(opcode == Opcode::kSelect ? meaning.type : meaning.operand_type, [&]<class T>(T) -> Map {
    if (opcode == Opcode::kCast) return cast_map<T, false>(meaning.type);
    if (opcode == Opcode::kUnsignedCast) return cast_map<T, true>(meaning.type);
    if constexpr (std::is_same_v<T, uint8_t>) {
      // Only a cast tells it from an int8_t.
      return arithmetic<int8_t>(opcode, meaning.outcomes);
    } else if constexpr (std::is_integral_v<T>) {
      return arithmetic<T>(opcode, meaning.outcomes);
    }
    return nullptr;
  });
}

// ---- Gathers ----

void add_axis(uint64_t* __restrict offsets, uint64_t* __restrict inside, const uint64_t* coordinates, uint64_t size,
              uint64_t stride, int64_t count) {
  for (int64_t first = 0; first < count; first += kRunUnit) {
    for (int64_t i = 0; i < kRunUnit; ++i) {
      // As unsigned, a negative coordinate is beyond every size.
      inside[first + i] &= coordinates[first + i] < size ? UINT64_MAX : 0;
      offsets[first + i] += coordinates[first + i] * stride;
    }
  }
}

}  // namespace

extern constexpr IntegerKernels kIntegerKernels{integer_map, add_axis};

}  // namespace kernelc::cpu::KC_PATH
