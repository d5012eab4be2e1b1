// Float arithmetic. f32 and f64 use the host's; 16-bit values are computed in f64 and rounded once.
// An .approx instruction returns a well rounded result, which the hardware's need not be.
#include <functional>

#include "tools/ptxsim/isa/float_steps.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"

namespace kernelc::ptxsim {
namespace {

using Slots = std::vector<Slot>;

// The part that all float instructions share: types, pairs, flushing and clamping.
class FloatStatement {
 public:
  explicit FloatStatement(Decoder& d)
      : d_(d),
        type_(take_float_type(d)),
        element_(element_of(type_)),
        flush_(d.take("ftz")),
        clamp_(type_ != Type::kF32x2 && d.take("sat")),
        rectify_(is_narrow() && d.take("relu")) {
    d.count_as(class_of(element_));
    for (size_t i = 1; i < d.operand_count(); ++i) sources_.push_back(d.source(i, type_));
  }

  Type element() const { return element_; }
  bool is_narrow() const { return bits_of(element_) == 16; }
  bool is_plain() const { return !is_narrow() && !is_pair(type_) && !flush_ && !clamp_; }
  const Slots& sources(size_t count) const {
    if (sources_.size() != count) d_.refuse(fmt::format("expected {} operands", count + 1));
    return sources_;
  }

  // `step` maps f32 or f64 values to another.
  void compute(size_t count, const std::function<Slot(const Slots&)>& step) {
    const auto one = [&](uint32_t offset) {
      Slots values = sources(count);
      for (Slot& value : values) value = unpacked(is_pair(type_) ? bit_field(d_, value, offset) : value);
      return finished(step(values));
    };
    d_.write(is_pair(type_) ? packed(d_, one(0), one(bits_of(element_)), bits_of(element_)) : one(0), type_);
  }

 private:
  static Type take_float_type(Decoder& d) {
    const std::string_view opcode = d.opcode();
    if ((opcode == "add" || opcode == "sub" || opcode == "mul" || opcode == "fma") && d.take("f32x2")) {
      d.require_sm(100);
      return Type::kF32x2;
    }
    return d.take_type({Type::kF32, Type::kF64, Type::kF16, Type::kF16x2, Type::kBf16, Type::kBf16x2});
  }

  Slot unpacked(Slot value) {
    if (flush_) value = flushed(d_, value, element_);
    return is_narrow() ? as_double(d_, value, element_) : value;
  }

  Slot finished(Slot value) {
    if (clamp_) value = clamped_to_unit(d_, value);
    if (rectify_) value = rectified(d_, value);
    if (is_narrow()) value = from_double(d_, value, {element_});
    return flush_ ? flushed(d_, value, element_) : value;
  }

  Decoder& d_;
  Type type_, element_;
  bool flush_, clamp_, rectify_;
  Slots sources_;
};

Slot negative(Decoder& d, Slot value) {
  return bitwise(d, 2, value, d.constant(uint64_t{1} << (value.wide ? 63 : 31), value.wide));
}

Slot fused(Decoder& d, Slot a, Slot b, Slot c) {
  return with_float(a.wide, [&]<class T>(T) {
    return apply(d, [](T x, T y, T z) { return canonical(std::fma(x, y, z)); }, a, b, c);
  });
}

// Does what ptxas may: adds a plain product without rounding it first.
std::optional<Slot> fuse_with_product(Decoder& d, Slot a, Slot b, bool subtract) {
  if (const FusibleProduct* product = d.fusible(a)) {
    return fused(d, product->left, product->right, subtract ? negative(d, b) : b);
  }
  if (const FusibleProduct* product = d.fusible(b)) {
    return fused(d, subtract ? negative(d, product->left) : product->left, product->right, a);
  }
  return std::nullopt;
}

void add_subtract_or_multiply(Decoder& d) {
  FloatStatement statement(d);
  if (statement.element() == Type::kBf16) d.require_sm(90);
  const auto rounding = take_rounding(d);
  const bool may_fuse = !rounding && statement.is_plain();
  const std::string_view opcode = d.opcode();
  statement.compute(2, [&](const Slots& in) {
    if (may_fuse && opcode != "mul") {
      if (const auto result = fuse_with_product(d, in[0], in[1], opcode == "sub")) return *result;
    }
    const Slot result = with_float(in[0].wide, [&]<class T>(T) {
      if (opcode == "add") return apply(d, [](T x, T y) { return canonical(x + y); }, in[0], in[1]);
      if (opcode == "sub") return apply(d, [](T x, T y) { return canonical(x - y); }, in[0], in[1]);
      return apply(d, [](T x, T y) { return canonical(x * y); }, in[0], in[1]);
    });
    round_last(d, rounding.value_or(Rounding::kNearest));
    return result;
  });
  if (may_fuse && opcode == "mul") d.offer_fusion(statement.sources(2)[0], statement.sources(2)[1]);
}

Rounding take_accuracy(Decoder& d) {
  if (d.take_any({"approx", "full"}) >= 0) return Rounding::kNearest;
  const auto rounding = take_rounding(d);
  if (!rounding) d.refuse("a rounding modifier is missing or unknown");
  return *rounding;
}

void multiply_add(Decoder& d) {
  FloatStatement statement(d);
  const Rounding rounding = take_accuracy(d);
  statement.compute(3, [&](const Slots& in) {
    const Slot result =
        statement.is_narrow()
            ? apply(
                  d, [](double x, double y, double z) { return fused_to_odd(x, y, z); }, in[0], in[1], in[2])
            : fused(d, in[0], in[1], in[2]);
    round_last(d, rounding);
    return result;
  });
}

void divide_or_root(Decoder& d) {
  FloatStatement statement(d);
  const Rounding rounding = take_accuracy(d);
  statement.compute(d.opcode() == "div" ? 2 : 1, [&](const Slots& in) {
    const Slot result = with_float(in[0].wide, [&]<class T>(T) {
      if (d.opcode() == "div") return apply(d, [](T x, T y) { return canonical(x / y); }, in[0], in[1]);
      if (d.opcode() == "rcp") return apply(d, [](T x) { return canonical(1 / x); }, in[0]);
      return apply(d, [](T x) { return canonical(std::sqrt(x)); }, in[0]);
    });
    round_last(d, rounding);
    return result;
  });
}

template <double (*Function)(double)>
void approximate(Decoder& d) {
  FloatStatement statement(d);
  d.expect("approx");
  statement.compute(1, [&](const Slots& in) {
    return with_float(in[0].wide, [&]<class T>(T) {
      return apply(d, [](T x) { return canonical(static_cast<T>(Function(x))); }, in[0]);
    });
  });
}

double reciprocal_root(double x) { return 1 / std::sqrt(x); }

Slot magnitude(Decoder& d, Slot value) {
  return bitwise(d, 0, value, d.constant(~uint64_t{0} >> (value.wide ? 1 : 33), value.wide));
}

void float_negate_or_abs(Decoder& d) {
  FloatStatement(d).compute(
      1, [&](const Slots& in) { return d.opcode() == "neg" ? negative(d, in[0]) : magnitude(d, in[0]); });
}

void copy_sign(Decoder& d) {
  FloatStatement(d).compute(2, [&](const Slots& in) {
    return with_float(in[0].wide, [&]<class T>(T) {
      return apply(d, [](T x, T y) { return std::copysign(y, x); }, in[0], in[1]);
    });
  });
}

void float_min_or_max(Decoder& d) {
  FloatStatement statement(d);
  const bool three = d.operand_count() == 4;
  if (three) d.require_sm(100);
  const bool xors_signs = !three && d.take("xorsign");
  if (xors_signs) {
    d.require_sm(86);
    d.expect("abs");
  }
  const bool of_magnitudes = xors_signs || (three && d.take("abs"));
  const Slot keep_nan = d.constant(d.take("NaN"));
  statement.compute(three ? 3 : 2, [&](const Slots& in) {
    std::optional<Slot> result;
    for (Slot value : in) {
      if (of_magnitudes) value = magnitude(d, value);
      result = !result ? value : with_float(value.wide, [&]<class T>(T) {
        return apply(
            d, [](T x, T y, uint32_t largest, uint32_t keep) { return float_extreme(x, y, largest, keep); },
            *result, value, d.constant(d.opcode() == "max"), keep_nan);
      });
    }
    if (!xors_signs) return *result;
    return with_float(result->wide, [&]<class T>(T) {
      const auto with_sign = [](T x, T signs) { return std::isnan(x) ? x : std::copysign(x, signs); };
      return apply(d, with_sign, *result, bitwise(d, 2, in[0], in[1]));
    });
  });
}

void test_class(Decoder& d) {
  constexpr uint32_t kNan = 1 << FP_NAN, kInfinite = 1 << FP_INFINITE, kSubnormal = 1 << FP_SUBNORMAL;
  static constexpr std::array kAccepted = {
      ~(kNan | kInfinite), kInfinite, ~kNan, kNan, ~(kNan | kInfinite | kSubnormal), kSubnormal};
  const Slot accepted =
      d.constant(kAccepted[d.choose({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})]);
  const Type type = d.take_type({Type::kF32, Type::kF64});
  d.count_as(class_of(type));
  with_float(type == Type::kF64, [&]<class T>(T) {
    d.write(apply(
                d, [](T x, uint32_t classes) { return classes >> std::fpclassify(x) & 1; }, d.source(1, type),
                accepted),
            Type::kPred);
  });
}

}  // namespace

Opcodes float_opcodes() {
  return {{"add", add_subtract_or_multiply},
          {"sub", add_subtract_or_multiply},
          {"mul", add_subtract_or_multiply},
          {"fma", multiply_add},
          {"mad", multiply_add},
          {"div", divide_or_root},
          {"rcp", divide_or_root},
          {"sqrt", divide_or_root},
          {"rsqrt", approximate<reciprocal_root>},
          {"sin", approximate<::sin>},
          {"cos", approximate<::cos>},
          {"lg2", approximate<::log2>},
          {"ex2", approximate<::exp2>},
          {"tanh", approximate<::tanh>},
          {"neg", float_negate_or_abs},
          {"abs", float_negate_or_abs},
          {"copysign", copy_sign},
          {"min", float_min_or_max},
          {"max", float_min_or_max},
          {"testp", test_class}};
}

}  // namespace kernelc::ptxsim
