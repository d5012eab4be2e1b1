// The interpreter's vector loops on each path, against the opcodes' scalar definitions and the C library's long
// doubles.
#include <cmath>
#include <cstring>

#include "numerics/functions/opcodes.hpp"
#include "tests/cpu/expr_harness.hpp"

namespace kernelc::cpu::test {
namespace {

namespace opcodes = numerics::opcodes;
using Long = long double;

std::vector<Machine> machines() {
  std::vector<Machine> all;
  for (const Path& path : paths()) {
    if (path.supported) all.push_back({path, 1});
  }
  return all;
}

template <class T>
T edge_value(Random& random, kc_element type) {
  const uint64_t bits = edge_bits(random, type);
  if constexpr (std::is_same_v<T, bool>) return (bits & 1) != 0;
  T value{};
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// Some loops have a quick way for a unit whose numbers are all moderate, so every other unit is made of those.
template <class T>
struct Operands {
  static constexpr int64_t kCount = 2048;

  explicit Operands(kc_element type) {
    Random random(type);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    for (int64_t i = 0; i < kCount; ++i) {
      const auto suits = [&](T x) {
        const auto size = std::abs(static_cast<double>(x));
        return i / kRunUnit % 2 == 0 ||
               (size < 0x1p50 && (size == 0 || size > 1e-30) && (i < kCount / 2 || x >= T{}));
      };
      for (T* each : {&a[i], &b[i]}) {
        while (!suits(*each = edge_value<T>(random, type))) {
        }
      }
    }
  }

  template <class Out, class Exact>
  void check(const MapMeaning& meaning, const Exact& exact) const {
    for (const Machine& machine : machines()) {
      Out got[kCount];
      integer_kernels(machine).map(meaning)(got, {{a, b, a}, meaning.outcomes}, kCount);
      for (int64_t i = 0; i < kCount; ++i) {
        const Out want = exact(a[i], b[i]);  // NOLINT(bugprone-signed-char-misuse): an i8 is a number
        if (got[i] == want || (std::isnan(got[i]) && std::isnan(want))) continue;
        FAIL() << machine.path.name << ": " << name_of(meaning.opcode) << " " << backends::name_of(meaning.type)
               << " of " << backends::name_of(meaning.operand_type) << " " << +a[i] << ", " << +b[i] << " gives "
               << +got[i];
      }
    }
  }

  T a[kCount];
  T b[kCount];
};

template <class Visit>
void each_integer_type(const Visit& visit) {
  visit(int64_t{}, KC_ELEMENT_I64);
  visit(int32_t{}, KC_ELEMENT_I32);
  visit(int16_t{}, KC_ELEMENT_I16);
  visit(int8_t{}, KC_ELEMENT_I8);
  visit(uint8_t{}, KC_ELEMENT_UI8);
  visit(bool{}, KC_ELEMENT_I1);
}

TEST(ExprMaps, IntegerOpcodesMatchTheirDefinitions) {
  each_integer_type([]<class T>(T, kc_element type) {
    using enum Opcode;
    using namespace opcodes;
    const Operands<T> operands(type);
    const std::pair<Opcode, T (*)(T, T)> definitions[] = {
        {kAddi, addi},           {kSubi, subi},           {kMuli, muli},   {kDivsi, divsi},
        {kDivui, divui},         {kRemsi, remsi},         {kRemui, remui}, {kFloordivsi, floordivsi},
        {kCeildivsi, ceildivsi}, {kCeildivui, ceildivui}, {kMaxsi, maxsi}, {kMaxui, maxui},
        {kMinsi, minsi},         {kMinui, minui},         {kAndi, andi},   {kOri, ori},
        {kXori, xori},           {kShli, shli},           {kShrsi, shrsi}, {kShrui, shrui},
        {kAbsi, absi},           {kCtlz, ctlz},           {kCttz, cttz},   {kCtpop, ctpop}};
    for (const auto& [opcode, definition] : definitions)
      operands.template check<T>({opcode, type, type}, definition);
    for (const int outcomes : {1, 2, 3, 4, 5, 6, 17, 19, 20, 22}) {
      operands.template check<bool>({kCmpi, KC_ELEMENT_I1, type, 2, outcomes}, [&](T a, T b) {
        return outcomes > backends::kAsUnsigned ? compare(as_unsigned(a), as_unsigned(b), outcomes)
                                                : compare(as_signed(a), as_signed(b), outcomes);
      });
    }
  });
}

template <bool Unsigned>
void check_casts() {
  using namespace opcodes;
  static constexpr Opcode kOpcode = Unsigned ? Opcode::kUnsignedCast : Opcode::kCast;
  const Operands<float> floats(KC_ELEMENT_F32);
  const Operands<double> doubles(KC_ELEMENT_F64);
  doubles.check<float>({kOpcode, KC_ELEMENT_BF16, KC_ELEMENT_F64},
                       [](double x, double) { return rounded_to_odd(x); });
  each_integer_type([&]<class T>(T, kc_element type) {
    const auto whole = [](auto x, auto) { return truncated<T, Unsigned>(x); };
    floats.check<T>({kOpcode, type, KC_ELEMENT_F32}, whole);
    doubles.check<T>({kOpcode, type, KC_ELEMENT_F64}, whole);
    const Operands<T> integers(type);
    const auto value = [](T x, T) { return value_of<Unsigned>(x); };
    integers.template check<float>({kOpcode, KC_ELEMENT_F32, type}, value);
    integers.template check<double>({kOpcode, KC_ELEMENT_F64, type}, value);
    integers.template check<int64_t>({kOpcode, KC_ELEMENT_I64, type}, value);
    integers.template check<float>({kOpcode, KC_ELEMENT_F16, type},
                                   [](T x, T) { return integer_rounded_to_odd<Unsigned>(x); });
  });
}

TEST(ExprMaps, CastsMatchTheirDefinitions) {
  check_casts<false>();
  check_casts<true>();
}

struct Function {
  Opcode opcode;
  Long (*exact)(Long, Long);
  double units;  // of the last place of a double
};

#define KC_UNARY(opcode, name, units) {Opcode::opcode, [](Long x, Long) { return std::name(x); }, units}
#define KC_BINARY(opcode, name, units) {Opcode::opcode, [](Long x, Long y) { return std::name(x, y); }, units}
const Function kFunctions[] = {
    KC_UNARY(kFloor, floor, 0),  KC_UNARY(kCeil, ceil, 0),      KC_UNARY(kTrunc, trunc, 0),
    KC_UNARY(kRound, round, 0),  KC_UNARY(kRoundeven, rint, 0), KC_BINARY(kRemf, fmod, 0),
    KC_UNARY(kExp, exp, 1),      KC_UNARY(kExp2, exp2, 1),      KC_UNARY(kLog, log, 1),
    KC_UNARY(kLog2, log2, 1),    KC_UNARY(kLog10, log10, 1),    KC_UNARY(kLog1p, log1p, 1),
    KC_UNARY(kSin, sin, 1),      KC_UNARY(kCos, cos, 1),        KC_BINARY(kPowf, pow, 1),
    KC_UNARY(kExpm1, expm1, 3),  KC_UNARY(kCbrt, cbrt, 3),      KC_UNARY(kTan, tan, 3),
    KC_UNARY(kAsin, asin, 3),    KC_UNARY(kAcos, acos, 3),      KC_UNARY(kAtan, atan, 3),
    KC_BINARY(kAtan2, atan2, 3), KC_UNARY(kSinh, sinh, 3),      KC_UNARY(kCosh, cosh, 3),
    KC_UNARY(kTanh, tanh, 3),    KC_UNARY(kAsinh, asinh, 3),    KC_UNARY(kAcosh, acosh, 3),
    KC_UNARY(kAtanh, atanh, 3),  KC_UNARY(kErf, erf, 3),        KC_UNARY(kErfc, erfc, 3)};
#undef KC_UNARY
#undef KC_BINARY

template <class Real>
std::vector<Real> mapped(const Machine& machine, Opcode opcode, std::vector<Real> a, std::vector<Real> b) {
  const auto count = std::ssize(a);
  const auto from = [&](const auto& table) { return (sizeof(Real) == 8 ? table.f64_map : table.f32_map)(opcode); };
  const Map map =
      from(expr_kernels(machine)) != nullptr ? from(expr_kernels(machine)) : from(function_kernels(machine));
  std::vector<Real> results(count + kRunUnit);
  a.resize(results.size());
  b.resize(results.size());
  map(results.data(), {{a.data(), b.data(), a.data()}}, count);
  results.resize(count);
  return results;
}

template <class Real>
Real argument(Random& random) {
  const auto within = [&](double size) { return std::uniform_real_distribution(-size, size)(random); };
  const double choices[] = {within(1),
                            within(8),
                            within(750),
                            std::exp2(within(60)) * within(1),
                            1 + std::exp2(within(25) - 25) * within(1),
                            std::rint(within(40)),
                            std::rint(within(6e5)) * M_PI_2};
  const uint64_t choice = random() % (std::size(choices) + 1);
  if (choice < std::size(choices)) return static_cast<Real>(choices[choice]);
  return edge_value<Real>(random, sizeof(Real) == 8 ? KC_ELEMENT_F64 : KC_ELEMENT_F32);
}

// Infinite unless a zero, an infinity or a NaN is met exactly.
template <class Real>
double units_between(Real got, Long want) {
  const auto nearest = static_cast<Real>(want);
  if (std::isnan(want) || std::isnan(got)) return std::isnan(want) && std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(want)) return INFINITY;
  if (std::isinf(nearest) || want == 0) return got == nearest ? 0 : INFINITY;
  const Real size = std::abs(nearest);
  return static_cast<double>(std::abs(got - want) / (std::nextafter(size, Real{INFINITY}) - size));
}

template <class Real>
void check_functions() {
  Random random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::vector<Real> a(40000);
  std::vector<Real> b(a.size());
  for (std::vector<Real>* each : {&a, &b}) std::ranges::generate(*each, [&] { return argument<Real>(random); });
  for (const auto& [opcode, exact, units] : kFunctions) {
    std::vector<Long> wanted(a.size());
    std::ranges::transform(a, b, wanted.begin(), exact);
    for (const Machine& machine : machines()) {
      const std::vector<Real> got = mapped(machine, opcode, a, b);
      std::vector<double> errors(a.size());
      std::ranges::transform(got, wanted, errors.begin(), units_between<Real>);
      const auto worst = std::ranges::max_element(errors) - errors.begin();
      const bool has_own_polynomial = sizeof(Real) == 4 && expr_kernels(machine).f32_map(opcode) != nullptr;
      const double bound = sizeof(Real) == 8 || units == 0 ? units : has_own_polynomial ? 2 : 0.501;
      EXPECT_LE(errors[worst], bound) << machine.path.name << ": " << name_of(opcode) << std::hexfloat << " of "
                                      << a[worst] << ", " << b[worst];
    }
  }
}

TEST(ExprMaps, FunctionsOfFloatsAreWithinTheirBounds) { check_functions<float>(); }
TEST(ExprMaps, FunctionsOfDoublesAreWithinTheirBounds) { check_functions<double>(); }

TEST(ExprMaps, WholePowersAndTheirInversesAreExact) {
  for (const Machine& machine : machines()) {
    const auto of = [&](Opcode opcode, double a, double b = 0) {
      return mapped<double>(machine, opcode, {a}, {b})[0];
    };
    for (int base = -100; base <= 100; ++base) {
      double power = 1;
      for (int exponent = 0; exponent < 60 && std::abs(power) < 0x1p53; ++exponent) {
        ASSERT_EQ(of(Opcode::kPowf, base, exponent), power) << base << "^" << exponent;
        ASSERT_TRUE(base != 10 || of(Opcode::kLog10, power) == exponent);
        power *= base;
      }
      ASSERT_EQ(of(Opcode::kCbrt, base * base * base), base);
      ASSERT_EQ(of(Opcode::kPowf, base * base, 0.5), std::abs(base));
      ASSERT_EQ(of(Opcode::kExp2, 10 * base), std::ldexp(1, 10 * base));
      ASSERT_EQ(of(Opcode::kLog2, std::ldexp(1, 10 * base)), 10 * base);
    }
  }
}

}  // namespace
}  // namespace kernelc::cpu::test
