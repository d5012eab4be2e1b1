#include "bindings/blas/programs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
#include <vector>

namespace kernelc::blas {
namespace {

// !m is the type of the routine's matrices, and !r that of their real parts.
constexpr std::string_view kFunction = R"(
!m = tensor<?x?x?x{element}>
!r = tensor<?x?x?xf64>
!mask = tensor<?x?x?xi1>
!places = tensor<?x?x?xi64>
!pivots = tensor<?x?xi32>
!status = tensor<?xi32>

func.func @blas({arguments}) -> ({results}) {{
{body}  return {values} : {types}
}}
)";

using Value = std::string;
// Of a real or a complex tensor: one, or the real and the imaginary one.
using Parts = std::vector<Value>;

class Writer {
 public:
  explicit Writer(const Form& form) : form_(form) {}

  std::string program() {
    arguments_.emplace_back("%a: !m");
    if (form_.has_b) arguments_.emplace_back("%b: !m");
    const size_t place_of_c = arguments_.size();
    if (form_.has_c) arguments_.emplace_back("%c: !m");
    const auto [factors, pivots] = form_.factors ? factor() : std::pair<Value, Value>("%a", "%pivots");
    if (form_.kind == Kind::kLu && !form_.factors) arguments_.emplace_back("%pivots: !pivots");
    if (form_.has_c) give(new_c(factors, pivots), "!m", place_of_c);
    return fmt::format(kFunction, fmt::arg("element", is_complex() ? "complex<f64>" : "f64"),
                       fmt::arg("arguments", fmt::join(arguments_, ", ")),
                       fmt::arg("results", fmt::join(results_, ", ")), fmt::arg("body", body_),
                       fmt::arg("values", fmt::join(returned_, ", ")), fmt::arg("types", fmt::join(types_, ", ")));
  }

 private:
  // ---- Routines ----

  std::pair<Value, Value> factor() {
    if (form_.kind == Kind::kLu) {
      body_ += "  %factors, %pivots, %status = kc.lu %a : (!m) -> (!m, !pivots, !status)\n";
    } else {
      body_ += fmt::format(
          "  %factors, %status = kc.cholesky %a {{lower = {}, other = \"keep\"}} : (!m) -> (!m, !status)\n",
          is_lower());
    }
    give("%factors", "!m", 0);
    if (form_.kind == Kind::kLu) give("%pivots", "!pivots");
    give("%status", "!status");
    return {"%factors", "%pivots"};
  }

  Value new_c(const Value& factors, const Value& pivots) {
    switch (form_.kind) {
      case Kind::kLu:
        return op("kc.lu_solve {}, {}, %c {{trans_a = {}, conj_a = {}}} : (!m, !pivots, !m) -> !m", factors, pivots,
                  form_.solves_transposed, form_.a.conjugate);
      case Kind::kCholesky:
        return op("kc.cholesky_solve {}, %c {{lower = {}}} : (!m, !m) -> !m", factors, is_lower());
      case Kind::kTriangularMultiply:
      case Kind::kTriangularSolve:
        return triangular();
      case Kind::kDot:
        return dot();
      default:
        return product();
    }
  }

  Value triangular() {
    const bool solves = form_.kind == Kind::kTriangularSolve;
    const auto apply = [&](const Value& x) {
      return op("kc.triangular_{} %a, {} {{lower = {}, conj_a = {}, unit_diagonal = {}}} : (!m, !m) -> !m",
                solves ? "solve" : "multiply", x, is_lower(), form_.a.conjugate, form_.a.unit_diagonal);
    };
    if (form_.alpha == Multiplier::kOne) return apply("%c");
    const Parts alpha = multiplier("alpha", form_.alpha);
    if (!solves) return joined(add_product(alpha, parts(apply("%c"))));
    Value solution = apply(joined(add_product(alpha, parts("%c"))));
    if (!form_.has_scalars_on_device) return solution;
    // A zero alpha hides a, which may be singular.
    const Value hides = op("arith.andi {}, {} : !mask", is_zero(alpha.front()), is_zero(alpha.back()));
    Parts shown = parts(solution);
    for (Value& part : shown) part = select(hides, zeros("%c"), part);
    return joined(shown);
  }

  // Each part of a complex one is a real one of 2k terms.
  Value dot() {
    const Parts x = parts("%a");
    const Parts y = parts(transposed("%b", "!m"));
    const auto sum = [&](const Value& left, const Value& right) {
      return broadcast(op("kc.dot {}, {} : (!r, !r) -> tensor<f64>", left, right), "tensor<f64>", "%c");
    };
    if (!is_complex()) return sum(x[0], y[0]);
    const Value left = concat(1, x[0], form_.a.conjugate ? negated(x[1]) : x[1], "!r");
    const Value real = sum(left, concat(1, y[0], negated(y[1]), "!r"));
    return joined({real, sum(left, concat(1, y[1], y[0], "!r"))});
  }

  Value product() {
    Value a = whole("%a", form_.a);
    Value b = whole("%b", form_.b);
    const bool is_hermitian = form_.c.symmetry == Symmetry::kHermitian;
    // A rank-2k update is one product of 2k terms, unless its halves have different multipliers.
    const bool adds_adjoint =
        form_.kind == Kind::kRank2Update && is_hermitian && form_.alpha == Multiplier::kComplex;
    if (form_.kind == Kind::kRank2Update && !adds_adjoint) {
      a = concat(2, "%a", transposed("%b", "!m"), "!m");
      b = concat(1, "%b", transposed("%a", "!m"), "!m");
    }
    std::vector<std::string> attributes;
    if (form_.a.conjugate) attributes.emplace_back("conj_a = true");
    if (form_.b.conjugate) attributes.emplace_back("conj_b = true");
    if (form_.c.part != Part::kAll && !adds_adjoint)
      attributes.push_back(fmt::format("triangle = \"{}\"", form_.c.part == Part::kLower ? "lower" : "upper"));

    Parts sum;
    if (parts_of(form_.alpha) == 0) {
      attributes.push_back(fmt::format("alpha = {}, beta = {}", form_.alpha == Multiplier::kOne ? 1 : -1,
                                       form_.beta == Multiplier::kOne ? 1 : 0));
      Value direct = op("kc.gemm {}, {}, %c {{{}}} : (!m, !m, !m) -> !m", a, b, fmt::join(attributes, ", "));
      if (!is_hermitian) return direct;
      sum = parts(direct);
    } else {
      const Parts alpha = multiplier("alpha", form_.alpha);
      const Parts beta = multiplier("beta", form_.beta);
      const Parts p = parts(op("kc.gemm {}, {} {{{}}} : (!m, !m) -> !m", a, b, fmt::join(attributes, ", ")));
      const Parts old = parts("%c");
      sum = add_product(alpha, p, add_product(beta, old));
      if (adds_adjoint) sum = add_product({alpha[0], negated(alpha[1])}, mirrored(p, Symmetry::kHermitian), sum);
      for (size_t part = 0; part < sum.size() && form_.c.part != Part::kAll; ++part)
        sum[part] = select(within("%c", form_.c.part), sum[part], old[part]);
    }
    if (is_hermitian) sum[1] = without_diagonal(sum[1], "%c");
    return joined(sum);
  }

  // ---- Their pieces ----

  // Both triangles of a symmetric or Hermitian operand.
  Value whole(const Value& x, const Structure& structure) {
    if (structure.symmetry == Symmetry::kNone) return x;
    Parts all = parts(x);
    const Parts mirror = mirrored(all, structure.symmetry);
    for (size_t part = 0; part < all.size(); ++part)
      all[part] = select(within(x, structure.part), all[part], mirror[part]);
    if (structure.symmetry == Symmetry::kHermitian) all[1] = without_diagonal(all[1], x);
    return joined(all);
  }

  Parts mirrored(Parts x, Symmetry symmetry) {
    for (Value& part : x) part = transposed(part, "!r");
    if (symmetry == Symmetry::kHermitian) x[1] = negated(x[1]);
    return x;
  }

  // Adds it to the arguments. It has c's shape.
  Parts multiplier(std::string_view name, Multiplier kind) {
    const char* type = form_.has_scalars_on_device ? "tensor<f64>" : "f64";
    Parts all;
    for (int part = 0; part < parts_of(kind); ++part) {
      const Value given = fmt::format("%{}.{}", name, part);
      arguments_.push_back(fmt::format("{}: {}", given, type));
      all.push_back(broadcast(given, type, "%c"));
    }
    return all;
  }

  // x * y + sum. As in BLAS, a part of x that is 0 hides what y holds.
  Parts add_product(const Parts& x, const Parts& y, Parts sum = {}) {
    sum.resize(y.size());
    for (size_t part = 0; part < y.size(); ++part) {
      Value& total = sum[part];
      const auto add = [&](const Value& left, const Value& right) {
        const Value more = total.empty() ? op("arith.mulf {}, {} : !r", left, right)
                                         : op("math.fma {}, {}, {} : !r", left, right, total);
        total = select(is_zero(left), total.empty() ? zeros("%c") : total, more);
      };
      if (x.size() == 2) add(part == 0 ? negated(x[1]) : x[1], y[1 - part]);
      add(x[0], y[part]);
    }
    return sum;
  }

  Value within(const Value& x, Part part) { return compare_places(x, part == Part::kLower ? "sge" : "sle"); }
  Value without_diagonal(const Value& part, const Value& like) {
    const Value is_on_diagonal = compare_places(like, "eq");
    return select(is_on_diagonal, zeros(like), part);
  }

  // Each entry's row with its column.
  Value compare_places(const Value& x, std::string_view predicate) {
    std::vector<Value> sizes;
    for (const int axis : {0, 1, 2})
      sizes.push_back(op("tensor.dim {}, {} : !m", x, op("arith.constant {} : index", axis)));
    std::vector<Value> places;
    for (const int axis : {1, 2})
      places.push_back(
          op("kc.iota {} {{axis = {}}} : (index, index, index) -> !places", fmt::join(sizes, ", "), axis));
    return op("arith.cmpi {}, {}, {} : !places", predicate, places[0], places[1]);
  }

  // ---- Single ops ----

  Parts parts(const Value& x) {
    if (!is_complex()) return {x};
    return {op("kc.real {} : (!m) -> !r", x), op("kc.imag {} : (!m) -> !r", x)};
  }
  Value joined(const Parts& x) {
    return is_complex() ? op("kc.complex {}, {} : (!r, !r) -> !m", x[0], x[1]) : x[0];
  }
  Value transposed(const Value& x, std::string_view type) {
    return op("kc.transpose {0} {{perm = [0, 2, 1]}} : ({1}) -> {1}", x, type);
  }
  Value concat(int axis, const Value& x, const Value& y, std::string_view type) {
    return op("tensor.concat dim({0}) {1}, {2} : ({3}, {3}) -> {3}", axis, x, y, type);
  }
  Value broadcast(const Value& x, std::string_view type, const Value& like) {
    return op("kc.broadcast {}, {} : ({}, !m) -> !r", x, like, type);
  }
  Value zeros(const Value& like) { return broadcast(op("arith.constant 0.0 : f64"), "f64", like); }
  Value negated(const Value& x) { return op("arith.negf {} : !r", x); }
  Value is_zero(const Value& x) { return op("arith.cmpf oeq, {}, {} : !r", x, zeros("%c")); }
  Value select(const Value& mask, const Value& x, const Value& y) {
    return op("arith.select {}, {}, {} : !mask, !r", mask, x, y);
  }

  template <class... Arguments>
  Value op(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    Value result = fmt::format("%{}", ops_++);
    body_ += fmt::format("  {} = {}\n", result, fmt::format(text, std::forward<Arguments>(arguments)...));
    return result;
  }

  void give(const Value& value, const char* type, std::optional<size_t> over = {}) {
    returned_.push_back(value);
    types_.emplace_back(type);
    results_.push_back(over ? fmt::format("{} {{kc.alias = {}}}", type, *over) : type);
  }

  bool is_complex() const { return form_.width == 2; }
  bool is_lower() const { return form_.a.part == Part::kLower; }

  const Form& form_;
  std::vector<std::string> arguments_;
  std::vector<std::string> results_;
  std::vector<std::string> types_;
  std::vector<Value> returned_;
  std::string body_;
  int ops_ = 0;
};

}  // namespace

Form::Form(const Call& call)
    : kind(call.kind),
      width(call.width),
      a(call.a),
      b(call.b),
      c(call.c),
      has_scalars_on_device(call.has_scalars_on_device),
      has_b(call.is_product()),
      has_c(!call.factors || !call.c.is_empty()),
      factors(call.factors),
      solves_transposed(call.solves_transposed) {
  if (call.alpha.data == nullptr) return;
  const auto is = [&](const Scalar& scalar, double value) {
    return !has_scalars_on_device && scalar.equals(value);
  };
  const auto at_run_time = [&](const Scalar& scalar) {
    return scalar.width == 1 || (!has_scalars_on_device && scalar.is_real()) ? Multiplier::kReal
                                                                             : Multiplier::kComplex;
  };
  if (!call.is_product()) {
    if (!is(call.alpha, 1)) alpha = at_run_time(call.alpha);
  } else if ((is(call.alpha, 1) || is(call.alpha, -1)) && (is(call.beta, 0) || is(call.beta, 1))) {
    alpha = is(call.alpha, 1) ? Multiplier::kOne : Multiplier::kMinusOne;
    beta = is(call.beta, 1) ? Multiplier::kOne : Multiplier::kZero;
  } else {
    alpha = at_run_time(call.alpha);
    beta = at_run_time(call.beta);
  }
}

std::string Form::source() const { return Writer(*this).program(); }

}  // namespace kernelc::blas
