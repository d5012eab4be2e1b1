// The `arith` and `math` ops on integers. They are computed in 128 bits, where nothing overflows, and then wrapped.
#include <array>
#include <bit>
#include <cmath>

#include "tools/kernelc/check/plain/elementwise.hpp"

namespace kernelc::check::plain {
namespace {

using Wide = __int128;

enum class Sign { kSigned, kUnsigned };

int width_of(Dtype dtype) { return dtype == Dtype::kBool ? 1 : static_cast<int>(8 * info_of(dtype).bytes); }

Wide taken_as(Sign sign, Wide value, int width) {
  const Wide low = value & ((Wide{1} << width) - 1);
  return sign == Sign::kSigned && (low >> (width - 1)) != 0 ? low - (Wide{1} << width) : low;
}

// Values hold an i1 as 0 or 1, and other integers signed.
Real held_as(Dtype dtype, Wide value) {
  if (is_float(dtype)) return static_cast<Real>(value);
  return static_cast<Real>(
      taken_as(dtype == Dtype::kBool ? Sign::kUnsigned : Sign::kSigned, value, width_of(dtype)));
}

struct Integers {
  Wide x;
  Wide y;
  int width;

  int shift() const { return static_cast<int>(std::min<Wide>(taken_as(Sign::kUnsigned, y, width), width)); }
  Wide quotient() const { return y == 0 ? 0 : x / y; }
  Wide remainder() const { return x - quotient() * y; }
  // Which way the true quotient lies from the truncated one.
  int rest_sign() const { return y == 0 || remainder() == 0 ? 0 : (x < 0) == (y < 0) ? 1 : -1; }
  uint64_t bits() const { return static_cast<uint64_t>(x); }
};

template <class Compute>
Value map_integers(const Call& call, Sign sign, const Compute& compute, size_t index = 0) {
  const int width = width_of(call.inputs[0].dtype());
  const auto element = [&](const Operands& operands, int64_t /*at*/) {
    const auto read = [&](size_t i) { return taken_as(sign, static_cast<int64_t>(operands[i]), width); };
    return held_as(call.types[index].dtype, compute(Integers{read(0), read(1), width}));
  };
  return map_elements(call, element, index);
}

Rule on(Sign sign, Wide (*function)(const Integers&)) {
  return [=](const Call& call) { return Values{map_integers(call, sign, function)}; };
}

Values compare_integers(const Call& call) {
  // In the order of MLIR's numbers for them.
  constexpr std::array kPredicates{"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"};
  const std::string predicate = kPredicates.at(call.op.attribute("predicate", size_t{0}));
  const std::string relation = predicate.substr(predicate.size() - 2);
  const bool if_less = relation[0] == 'l' || relation == "ne";
  const bool if_equal = relation == "eq" || relation == "le" || relation == "ge";
  const bool if_greater = relation[0] == 'g' || relation == "ne";
  return {map_integers(call, predicate[0] == 'u' ? Sign::kUnsigned : Sign::kSigned, [&](const Integers& n) {
    return n.x < n.y ? if_less : n.x == n.y ? if_equal : if_greater;
  })};
}

Rule from_real(Sign sign) {
  return [sign](const Call& call) {
    const Dtype dtype = call.types[0].dtype;
    const Real least = sign == Sign::kSigned ? -std::ldexp(1.0L, width_of(dtype) - 1) : 0;
    const Real most = least + std::ldexp(1.0L, width_of(dtype)) - 1;
    return Values{map_elements(call, [&](const Operands& x, int64_t /*at*/) {
      return held_as(dtype, std::isnan(x[0]) ? 0 : static_cast<Wide>(std::clamp(x[0], least, most)));
    })};
  };
}

Wide same(const Integers& n) { return n.x; }
Wide sum(const Integers& n) { return n.x + n.y; }
Wide quotient(const Integers& n) { return n.quotient(); }
Wide remainder(const Integers& n) { return n.remainder(); }
Wide ceiling(const Integers& n) { return n.quotient() + std::max(n.rest_sign(), 0); }
Wide larger(const Integers& n) { return std::max(n.x, n.y); }
Wide smaller(const Integers& n) { return std::min(n.x, n.y); }
Wide shifted_right(const Integers& n) { return n.x >> n.shift(); }

Values add_with_carry(const Call& call) {
  return {map_integers(call, Sign::kUnsigned, sum),
          map_integers(call, Sign::kUnsigned, [](const Integers& n) { return sum(n) >> n.width; }, 1)};
}

using enum Sign;

[[maybe_unused]] const bool kHasIntegers = register_rules({
    {"arith.addi", on(kSigned, sum)},
    {"arith.addui_extended", add_with_carry},
    {"arith.andi", on(kSigned, [](const Integers& n) { return n.x & n.y; })},
    {"arith.ceildivsi", on(kSigned, ceiling)},
    {"arith.ceildivui", on(kUnsigned, ceiling)},
    {"arith.cmpi", compare_integers},
    {"arith.divsi", on(kSigned, quotient)},
    {"arith.divui", on(kUnsigned, quotient)},
    {"arith.extsi", on(kSigned, same)},
    {"arith.extui", on(kUnsigned, same)},
    {"arith.floordivsi", on(kSigned, [](const Integers& n) { return n.quotient() + std::min(n.rest_sign(), 0); })},
    {"arith.fptosi", from_real(kSigned)},
    {"arith.fptoui", from_real(kUnsigned)},
    {"arith.index_cast", on(kSigned, same)},
    {"arith.index_castui", on(kUnsigned, same)},
    {"arith.maxsi", on(kSigned, larger)},
    {"arith.maxui", on(kUnsigned, larger)},
    {"arith.minsi", on(kSigned, smaller)},
    {"arith.minui", on(kUnsigned, smaller)},
    {"arith.muli", on(kSigned, [](const Integers& n) { return n.x * n.y; })},
    {"arith.ori", on(kSigned, [](const Integers& n) { return n.x | n.y; })},
    {"arith.remsi", on(kSigned, remainder)},
    {"arith.remui", on(kUnsigned, remainder)},
    {"arith.shli", on(kSigned, [](const Integers& n) { return n.x << n.shift(); })},
    {"arith.shrsi", on(kSigned, shifted_right)},
    {"arith.shrui", on(kUnsigned, shifted_right)},
    {"arith.sitofp", on(kSigned, same)},
    {"arith.subi", on(kSigned, [](const Integers& n) { return n.x - n.y; })},
    {"arith.trunci", on(kSigned, same)},
    {"arith.uitofp", on(kUnsigned, same)},
    {"arith.xori", on(kSigned, [](const Integers& n) { return n.x ^ n.y; })},
    {"math.absi", on(kSigned, [](const Integers& n) { return std::max(n.x, -n.x); })},
    {"math.ctlz", on(kUnsigned, [](const Integers& n) -> Wide { return n.width - std::bit_width(n.bits()); })},
    {"math.ctpop", on(kUnsigned, [](const Integers& n) -> Wide { return std::popcount(n.bits()); })},
    {"math.cttz",
     on(kUnsigned, [](const Integers& n) -> Wide { return std::min(std::countr_zero(n.bits()), n.width); })},
});

}  // namespace
}  // namespace kernelc::check::plain
