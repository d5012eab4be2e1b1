// Each opcode gives the bits of its loop over runs, but for the sign and payload of a NaN.
#include "backends/cpu/fusion/jit/lanes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/fusion/jit/traced_functions.hpp"

namespace kernelc::cpu::jit {
namespace {

using namespace x86;
using backends::is_float;
using backends::is_narrow;
using backends::Opcode;
using Halves = Lanes::Halves;

// The operands' vectors for the same places, with lanes of 32 bits or of 64.
struct Vectors {
  Node constant(uint32_t of_32, uint64_t of_64) const {
    return is_64 ? g.constant_64(of_64) : g.constant_32(of_32);
  }
  Node real(double x) const {
    return constant(std::bit_cast<uint32_t>(static_cast<float>(x)), std::bit_cast<uint64_t>(x));
  }
  Node sign_bit() const { return constant(uint32_t{1} << 31, uint64_t{1} << 63); }
  Node other_bits() const { return constant(INT32_MAX, INT64_MAX); }
  Node inverted(Node x) const { return g(vpxor, x, g.constant_64(UINT64_MAX)); }
  Node op(const EncodingPair& pair, Node x, Node y = kNoNode, Node z = kNoNode) const {
    return g(pair[is_64], x, y, z);
  }
  Node compare(int predicate, Node x, Node y) const { return g(vcmp[is_64].with(predicate), x, y); }
  Node rounded(Rounding mode, Node x) const { return g(vround[is_64].with(mode), x); }
  std::optional<double> real_if_constant(Node x) const {
    const std::optional<uint64_t> bits = g.bits_if_constant(x);
    if (!bits) return std::nullopt;
    return is_64 ? std::bit_cast<double>(*bits) : std::bit_cast<float>(static_cast<uint32_t>(*bits));
  }

  Graph& g;
  bool is_64;
  Node a;
  Node b;
  Node c;
};

// ---- Floats ----

// With a constant, as in a ReLU, the processor's own rule for NaN is all that it takes.
std::optional<Node> clamped(const Vectors& v, bool is_max, bool keeps_nan) {
  const bool is_first = v.real_if_constant(v.a).has_value();
  const Node limit = is_first ? v.a : v.b;
  const Node x = is_first ? v.b : v.a;
  const double value = v.real_if_constant(limit).value_or(NAN);
  if (std::isnan(value)) return std::nullopt;
  const EncodingPair& choose = is_max ? vmax : vmin;
  // Of two zeros the second operand is chosen, which is right if its sign is the one that wins.
  const bool limit_wins = value == 0 && std::signbit(value) != is_max;
  if (!keeps_nan) return value == 0 && !limit_wins ? std::nullopt : std::optional(v.op(choose, x, limit));
  if (!limit_wins) return v.op(choose, limit, x);
  return is_max ? std::optional(v.op(vadd, v.op(choose, limit, x), limit)) : std::nullopt;
}

Node extreme(const Vectors& v, bool is_max, bool keeps_nan) {
  if (const std::optional<Node> quick = clamped(v, is_max, keeps_nan)) return *quick;
  const EncodingPair& choose = is_max ? vmax : vmin;
  // Taken both ways round, two zeros give both their signs.
  const Node ordered = v.g(is_max ? vpand : vpor, v.op(choose, v.a, v.b), v.op(choose, v.b, v.a));
  if (keeps_nan) return v.g.blend(v.compare(kUnord, v.a, v.b), v.op(vadd, v.a, v.b), ordered);
  return v.g.blend(v.compare(kUnord, v.a, v.a), v.b, v.g.blend(v.compare(kUnord, v.b, v.b), v.a, ordered));
}

std::optional<Node> float_arithmetic(const Vectors& v, Opcode opcode) {
  switch (opcode) {
    case Opcode::kAddf:
      return v.op(vadd, v.a, v.b);
    case Opcode::kSubf:
      return v.op(vsub, v.a, v.b);
    case Opcode::kMulf:
      return v.op(vmul, v.a, v.b);
    case Opcode::kDivf:
      return v.op(vdiv, v.a, v.b);
    case Opcode::kFma:
      return v.op(vfmadd, v.a, v.b, v.c);
    case Opcode::kNegf:
      return v.g(vpxor, v.a, v.sign_bit());
    case Opcode::kAbsf:
      return v.g(vpand, v.a, v.other_bits());
    case Opcode::kCopysign:
      return v.g(vpor, v.g(vpand, v.a, v.other_bits()), v.g(vpand, v.b, v.sign_bit()));
    case Opcode::kSqrt:
      return v.op(vsqrt, v.a);
    case Opcode::kRsqrt:
      return v.op(vdiv, v.real(1), v.op(vsqrt, v.a));
    case Opcode::kMaximumf:
    case Opcode::kMinimumf:
      return extreme(v, opcode == Opcode::kMaximumf, true);
    case Opcode::kMaxnumf:
    case Opcode::kMinnumf:
      return extreme(v, opcode == Opcode::kMaxnumf, false);
    case Opcode::kFloor:
      return v.rounded(kDown, v.a);
    case Opcode::kCeil:
      return v.rounded(kUp, v.a);
    case Opcode::kTrunc:
      return v.rounded(kToZero, v.a);
    case Opcode::kRoundeven:
      return v.rounded(kToNearest, v.a);
    case Opcode::kRound: {
      // A whole half would carry the number just below it up to 1.
      const Node nearly_half = v.real(v.is_64 ? std::nextafter(0.5, 0) : std::nextafter(0.5F, 0.0F));
      return v.rounded(kToZero, v.op(vadd, v.a, v.g(vpor, v.g(vpand, v.a, v.sign_bit()), nearly_half)));
    }
    default:
      return std::nullopt;
  }
}

Node float_test(const Vectors& v, int64_t outcomes) {
  constexpr int kPredicates[] = {0x0B,   kLt,  kEq,  kLe,  kGt,  0x0C, kGe,  kOrd,
                                 kUnord, 0x19, 0x08, 0x1A, 0x16, 0x04, 0x15, 0x0F};
  return v.compare(kPredicates[outcomes], v.a, v.b);
}

// ---- Integers ----

int width_of(const Lanes& x) { return x.is_mask ? 1 : 8 * x.bytes; }

Node sign_extended(Graph& g, Node x, int width) {
  return width >= 32 ? x : g(vpsrad.with(32 - width), g(vpsll.of_32.with(32 - width), x));
}

Node as_signed(Graph& g, Node x, int width) { return width == 1 ? x : sign_extended(g, x, width); }
Node as_unsigned(Graph& g, Node x, int width) { return width == 1 ? g(vpsrl.of_32.with(31), x) : x; }

// From lanes of 32 bits, or of 64 if that is the width.
Node wrapped(Graph& g, Node x, int width) {
  if (width == 1) return sign_extended(g, x, 1);
  return width >= 32 ? x : g(vpand, x, g.constant_32((1U << width) - 1));
}

Node is_greater(const Vectors& v, Node x, Node y, int width, bool is_unsigned) {
  const auto in_order = [&](Node each) {
    if (!is_unsigned) return as_signed(v.g, each, width);
    return width >= 32 ? v.g(vpxor, each, v.sign_bit()) : as_unsigned(v.g, each, width);
  };
  return v.op(vpcmpgt, in_order(x), in_order(y));
}

Node integer_test(const Vectors& v, int64_t outcomes, int width) {
  using namespace backends;
  const int64_t order = outcomes & (kLess | kEqual | kGreater);
  const bool is_inverted = std::popcount(static_cast<uint64_t>(order)) == 2;
  const int64_t only = is_inverted ? order ^ (kLess | kEqual | kGreater) : order;
  const Node holds = only == kEqual ? v.op(vpcmpeq, v.a, v.b)
                                    : is_greater(v, only == kGreater ? v.a : v.b, only == kGreater ? v.b : v.a,
                                                 width, (outcomes & kAsUnsigned) != 0);
  return is_inverted ? v.inverted(holds) : holds;
}

Node integer_extreme(const Vectors& v, int width, bool is_max, bool is_unsigned) {
  if (v.is_64)
    return v.g.blend(is_greater(v, v.a, v.b, width, is_unsigned), is_max ? v.a : v.b, is_max ? v.b : v.a);
  // A mask of ones is the greater as unsigned, as its 1 is.
  if (is_unsigned) return v.g(is_max ? vpmaxud : vpminud, v.a, v.b);
  return wrapped(v.g, v.g(is_max ? vpmaxsd : vpminsd, as_signed(v.g, v.a, width), as_signed(v.g, v.b, width)),
                 width);
}

Node product_of_64(const Vectors& v) {
  const auto upper = [&](Node x) { return v.g(vpsrl.of_64.with(32), x); };
  const Node crossed = v.op(vpadd, v.g(vpmuludq, upper(v.a), v.b), v.g(vpmuludq, v.a, upper(v.b)));
  return v.op(vpadd, v.g(vpmuludq, v.a, v.b), v.g(vpsll.of_64.with(32), crossed));
}

std::optional<Node> integer_arithmetic(const Vectors& v, Opcode opcode, int width) {
  Graph& g = v.g;
  const auto wrap = [&](Node x) { return wrapped(g, x, width); };
  const auto signs = [&] { return v.op(vpcmpgt, g.constant_64(0), v.a); };
  switch (opcode) {
    case Opcode::kAddi:
      return wrap(v.op(vpadd, v.a, v.b));
    case Opcode::kSubi:
      return wrap(v.op(vpsub, v.a, v.b));
    case Opcode::kMuli:
      return v.is_64 ? product_of_64(v) : wrap(g(vpmulld, v.a, v.b));
    case Opcode::kAndi:
      return g(vpand, v.a, v.b);
    case Opcode::kOri:
      return g(vpor, v.a, v.b);
    case Opcode::kXori:
      return g(vpxor, v.a, v.b);
    case Opcode::kMaxsi:
    case Opcode::kMinsi:
      return integer_extreme(v, width, opcode == Opcode::kMaxsi, false);
    case Opcode::kMaxui:
    case Opcode::kMinui:
      return integer_extreme(v, width, opcode == Opcode::kMaxui, true);
    case Opcode::kShli:
      return wrap(v.op(vpsllv, v.a, v.b));
    case Opcode::kShrui:
      return v.op(vpsrlv, v.a, v.b);
    case Opcode::kShrsi: {
      if (!v.is_64) return wrap(g(vpsravd, as_signed(g, v.a, width), v.b));
      const Node negative = signs();
      return g(vpxor, v.op(vpsrlv, g(vpxor, v.a, negative), v.b), negative);
    }
    case Opcode::kAbsi: {
      if (!v.is_64) return wrap(g(vpabsd, as_signed(g, v.a, width)));
      const Node negative = signs();
      return v.op(vpsub, g(vpxor, v.a, negative), negative);
    }
    default:
      return std::nullopt;
  }
}

// ---- Between widths ----

Halves widened(Graph& g, const Encoding& conversion, Node x) {
  return {g(conversion, x), g(conversion, g(vextracti128, x))};
}

Node low_words(Graph& g, const Halves& x) {
  constexpr int kEvenWords = 0b10'00'10'00;
  constexpr int kMiddleSwapped = 0b11'01'10'00;
  return g(vpermq.with(kMiddleSwapped), g(vshufps.with(kEvenWords), x[0], x[1]));
}

Lanes of_64(const Halves& halves) { return {.bytes = 8, .halves = halves}; }

Lanes mask_of(Graph& g, const Halves& halves) {
  return {.bytes = 1, .node = low_words(g, halves), .halves = halves, .is_mask = true, .was_halves = true};
}

Lanes integer_of(Graph& g, Node words, kc_element type) {
  if (type == KC_ELEMENT_I1) return jit::mask_of(g, wrapped(g, words, 1));
  return {.bytes = backends::bytes_of(type), .node = wrapped(g, words, 8 * backends::bytes_of(type))};
}

// The halves of an integer are put into the fractions of two doubles, whose sum rounds once.
Node double_of_64(Graph& g, Node x, bool is_unsigned) {
  constexpr int kUpperWords = 0b10101010;
  const auto constant = [&](double value) { return g.constant_64(std::bit_cast<uint64_t>(value)); };
  const double bias = is_unsigned ? 0 : 0x1p63;
  const Node lower = g(vpblendd.with(kUpperWords), x, constant(0x1p52));
  const Node upper = g(vpxor, g(vpsrl.of_64.with(32), x), constant(0x1p84 + bias));
  return g(vadd.of_64, g(vsub.of_64, upper, constant(0x1p84 + bias + 0x1p52)), lower);
}

// One that a double holds, and that rounds to a float as x does: its last 11 bits are gathered into the next.
Node with_53_bits(Graph& g, Node x, bool is_unsigned) {
  const Node dropped = g.constant_64(0x7FF);
  const Node odd = g(vpandn, dropped, g(vpor, x, g(vpadd.of_64, g(vpand, x, dropped), dropped)));
  const Node centred = is_unsigned ? x : g(vpadd.of_64, x, g.constant_64(uint64_t{1} << 52));
  return g.blend(g(vpcmpeq.of_64, g(vpsrl.of_64.with(53), centred), g.constant_64(0)), x, odd);
}

Lanes floats_of(Graph& g, const Halves& doubles) {
  return {.node = g(vinserti128, g(vcvtpd2ps, doubles[0]), g(vcvtpd2ps, doubles[1]))};
}

std::optional<Lanes> cast_integer(Graph& g, const Lanes& x, kc_element to, bool is_unsigned) {
  const int width = width_of(x);
  const bool to_64 = backends::bytes_of(to) == 8;
  if (is_narrow(to) && width > 16) return std::nullopt;
  Halves longs = x.halves;
  if (width < 64) {
    const Node words = is_unsigned ? as_unsigned(g, x.node, width) : as_signed(g, x.node, width);
    if (!is_float(to) && !to_64) return integer_of(g, words, to);
    if (is_float(to) && (!is_unsigned || width != 32))
      return to_64 ? of_64(widened(g, vcvtdq2pd, words))
                   : Lanes{.node = g(vcvtdq2ps, words), .has_short_nans = true};
    longs = widened(g, is_unsigned ? vpmovzxdq : vpmovsxdq, words);
  }
  if (!is_float(to)) return to_64 ? of_64(longs) : integer_of(g, low_words(g, longs), to);
  for (Node& half : longs)
    half = double_of_64(g, !to_64 && width == 64 ? with_53_bits(g, half, is_unsigned) : half, is_unsigned);
  return to_64 ? of_64(longs) : floats_of(g, longs);
}

std::optional<Lanes> truncated(const Vectors& v, kc_element to, bool is_unsigned) {
  Graph& g = v.g;
  if (to == KC_ELEMENT_I1)
    return jit::mask_of(g, v.compare(kGe, is_unsigned ? v.a : g(vpand, v.a, v.other_bits()), v.real(1)));
  const int width = 8 * backends::bytes_of(to);
  if (width == 64 || (width == 32 && is_unsigned)) return std::nullopt;
  const Node number = g(vpand, v.a, v.compare(kOrd, v.a, v.a));
  // Whatever is out of range is converted to the least integer, whose inverse is the greatest.
  if (width == 32) return Lanes{.node = g(vpxor, g(vcvttps2dq, number), v.compare(kGe, v.a, v.real(0x1p31)))};
  const int least = is_unsigned || to == KC_ELEMENT_UI8 ? 0 : -(1 << (width - 1));
  const Node within = v.op(vmin, v.op(vmax, number, v.real(least)), v.real(least + (1 << width) - 1));
  return integer_of(g, g(vcvttps2dq, within), to);
}

std::optional<Lanes> rounded(Graph& g, const Lanes& x, kc_element narrow) {
  if (narrow == KC_ELEMENT_F16) return Lanes{.node = g(vcvtph2ps, g(vcvtps2ph, x.node))};
  if (narrow != KC_ELEMENT_BF16) return std::nullopt;
  return Lanes{.node = g(vpand, nearest_bf16(g, x), g.constant_32(0xFFFF0000)), .has_short_nans = true};
}

std::optional<Lanes> cast(Graph& g, const MapMeaning& meaning, const Lanes& x) {
  const kc_element to = meaning.type;
  const kc_element from = meaning.operand_type;
  const bool is_unsigned = meaning.opcode == Opcode::kUnsignedCast;
  if (!is_float(from)) return cast_integer(g, x, to, is_unsigned || from == KC_ELEMENT_UI8 || x.is_mask);
  if (from == KC_ELEMENT_F64) return to == KC_ELEMENT_F32 ? std::optional(floats_of(g, x.halves)) : std::nullopt;
  if (to == KC_ELEMENT_F64) return of_64(widened(g, vcvtps2pd, x.node));
  return is_narrow(to) ? rounded(g, x, to) : truncated({g, false, x.node}, to, is_unsigned);
}

// Between a 16-bit float and its bits.
std::optional<Lanes> bitcast(Graph& g, const MapMeaning& meaning, const Lanes& lanes) {
  const Node x = lanes.node;
  if (backends::bytes_of(meaning.type) != 2) return std::nullopt;
  if (meaning.type == KC_ELEMENT_BF16) return Lanes{.node = g(vpsll.of_32.with(16), x), .has_short_nans = true};
  if (meaning.type == KC_ELEMENT_F16) return Lanes{.node = g(vcvtph2ps, packed(g, x))};
  if (meaning.operand_type == KC_ELEMENT_F16) return Lanes{.bytes = 2, .node = g(vpmovzxwd, g(vcvtps2ph, x))};
  return Lanes{.bytes = 2, .node = g(vpsrl.of_32.with(16), nearest_bf16(g, lanes))};
}

// ---- Opcodes that keep the places in their lanes ----

std::optional<Node> lane_by_lane(const Vectors& v, const MapMeaning& meaning, int width) {
  if (meaning.opcode == Opcode::kSelect) return v.g.blend(v.a, v.b, v.c);
  if (meaning.opcode == Opcode::kCmpf) return float_test(v, meaning.outcomes);
  if (meaning.opcode == Opcode::kCmpi) return integer_test(v, meaning.outcomes, width);
  return is_float(meaning.type) ? float_arithmetic(v, meaning.opcode)
                                : integer_arithmetic(v, meaning.opcode, width);
}

}  // namespace

Lanes mask_of(Graph& graph, Node node) {
  return {.bytes = 1, .node = node, .halves = widened(graph, vpmovsxdq, node), .is_mask = true};
}

Node packed(Graph& graph, Node words) { return graph(vpackusdw, words, graph(vextracti128, words)); }

Node nearest_bf16(Graph& g, const Lanes& x) {
  const Node is_odd = g(vpand, g(vpsrl.of_32.with(16), x.node), g.constant_32(1));
  const Node nearest = g(vpadd.of_32, g(vpadd.of_32, x.node, g.constant_32(0x7FFF)), is_odd);
  if (x.has_short_nans) return nearest;
  return g.blend(g(vcmp.of_32.with(kUnord), x.node, x.node), g(vpor, x.node, g.constant_32(0x400000)), nearest);
}

std::optional<Lanes> lower(Graph& graph, const MapMeaning& meaning, const std::array<Lanes, 3>& operands) {
  const Opcode opcode = meaning.opcode;
  const auto& [a, b, c] = operands;
  if (opcode == Opcode::kCast || opcode == Opcode::kUnsignedCast) return cast(graph, meaning, a);
  if (opcode == Opcode::kBitcast) return bitcast(graph, meaning, a);
  if (a.bytes == 4) {
    if (const std::optional<Node> result = trace_function(graph, opcode, a.node)) return Lanes{.node = *result};
  }

  const Lanes& model = opcode == Opcode::kSelect ? b : a;
  const bool gives_mask = meaning.type == KC_ELEMENT_I1;
  const bool is_logic = opcode == Opcode::kAndi || opcode == Opcode::kOri || opcode == Opcode::kXori;
  const auto suits_halves = [&](const Lanes& x) {
    return x.was_halves || graph.instructions()[x.node].is_invariant;
  };
  if (model.bytes == 8 || (is_logic && gives_mask && suits_halves(a) && suits_halves(b))) {
    Halves halves{};
    for (size_t i = 0; i < halves.size(); ++i) {
      const std::optional<Node> half =
          lane_by_lane({graph, true, a.halves[i], b.halves[i], c.halves[i]}, meaning, 64);
      if (!half) return std::nullopt;
      halves[i] = *half;
    }
    return gives_mask ? mask_of(graph, halves) : of_64(halves);
  }
  const std::optional<Node> node = lane_by_lane({graph, false, a.node, b.node, c.node}, meaning, width_of(model));
  if (!node) return std::nullopt;
  if (gives_mask) return mask_of(graph, *node);
  // A NaN that arithmetic gives is an operand's, or the processor's own, which is short.
  const auto is_short = [](const Lanes& x) { return x.is_mask || x.has_short_nans; };
  return Lanes{.bytes = model.bytes,
               .node = *node,
               .has_short_nans = is_float(meaning.type) && std::ranges::all_of(operands, is_short)};
}

}  // namespace kernelc::cpu::jit
