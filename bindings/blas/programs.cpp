#include "bindings/blas/programs.hpp"

#include <fmt/format.h>

#include <vector>

namespace kernelc::blas {
namespace {

constexpr std::string_view kTypes = R"(
!m = tensor<?x?x?xf64>
!predicates = tensor<?x?x?xi1>
!scalar = tensor<f64>
)";

constexpr std::string_view kDirect = R"(
func.func @gemm(%a: !m, %b: !m, %c: !m) -> (!m {{kc.alias = 2}}) {{
  %new = kc.gemm %a, %b, %c {{alpha = {}, beta = {}}} : (!m, !m, !m) -> !m
  return %new : !m
}})";

// As in BLAS, a zero beta hides what c holds, and a zero alpha what the product does.
constexpr std::string_view kReal = R"(
func.func @gemm(%a: !m, %b: !m, %c: !m{scalars}) -> (!m {{kc.alias = 2}}) {{{broadcasts}
  %p = kc.gemm %a, %b : (!m, !m) -> !m
  %no_alpha = arith.cmpf oeq, %alpha, %zero : !m
  %no_beta = arith.cmpf oeq, %beta, %zero : !m
  %scaled = arith.mulf %beta, %c : !m
  %kept = arith.select %no_beta, %zero, %scaled : !predicates, !m
  %sum = math.fma %alpha, %p, %kept : !m
  %new = arith.select %no_alpha, %kept, %sum : !predicates, !m
  return %new : !m
}})";

// [a ai] times [b bi; -bi b] is one real product, each of whose sums is a whole part of an entry. So the contracts
// hold for each part.
constexpr std::string_view kComplex = R"(
// x * y + z, where an x of 0 hides y.
func.func private @add_product(%x: !m, %y: !m, %z: !m, %zero: !m) -> !m {{
  %none = arith.cmpf oeq, %x, %zero : !m
  %sum = math.fma %x, %y, %z : !m
  %new = arith.select %none, %z, %sum : !predicates, !m
  return %new : !m
}}

// sum + (x + xi i) * (y + yi i)
func.func private @add_complex(%x: !m, %xi: !m, %y: !m, %yi: !m, %sum: !m, %sum_i: !m, %zero: !m) -> (!m, !m) {{
  %minus_xi = arith.negf %xi : !m
  %half = call @add_product(%minus_xi, %yi, %sum, %zero) : (!m, !m, !m, !m) -> !m
  %real = call @add_product(%x, %y, %half, %zero) : (!m, !m, !m, !m) -> !m
  %half_i = call @add_product(%xi, %y, %sum_i, %zero) : (!m, !m, !m, !m) -> !m
  %imaginary = call @add_product(%x, %yi, %half_i, %zero) : (!m, !m, !m, !m) -> !m
  return %real, %imaginary : !m, !m
}}

func.func @gemm(%a: !m, %ai: !m, %b: !m, %bi: !m, %c: !m, %ci: !m{scalars})
    -> (!m {{kc.alias = 4}}, !m {{kc.alias = 5}}) {{{broadcasts}
  %minus_ai = arith.negf %ai : !m
  %minus_bi = arith.negf %bi : !m
  %wide_a = tensor.concat dim(2) %a, %{ai} : (!m, !m) -> !m
  %top = tensor.concat dim(2) %b, %{bi} : (!m, !m) -> !m
  %bottom = tensor.concat dim(2) %{minus_bi}, %b : (!m, !m) -> !m
  %wide_b = tensor.concat dim(1) %top, %bottom : (!m, !m) -> !m
  %both = kc.gemm %wide_a, %wide_b : (!m, !m) -> !m
  %axis0 = arith.constant 0 : index
  %axis1 = arith.constant 1 : index
  %axis2 = arith.constant 2 : index
  %batches = tensor.dim %c, %axis0 : !m
  %m = tensor.dim %c, %axis1 : !m
  %n = tensor.dim %c, %axis2 : !m
  %p = tensor.extract_slice %both[0, 0, 0] [%batches, %m, %n] [1, 1, 1] : !m to !m
  %pi = tensor.extract_slice %both[0, 0, %n] [%batches, %m, %n] [1, 1, 1] : !m to !m
  %kept:2 = call @add_complex(%beta, %beta_i, %c, %ci, %zero, %zero, %zero)
      : (!m, !m, !m, !m, !m, !m, !m) -> (!m, !m)
  %new:2 = call @add_complex(%alpha, %alpha_i, %p, %pi, %kept#0, %kept#1, %zero)
      : (!m, !m, !m, !m, !m, !m, !m) -> (!m, !m)
  return %new#0, %new#1 : !m, !m
}})";

}  // namespace

Form::Form(const Product& product)
    : width(product.width),
      conjugates_a(product.a.conjugate),
      conjugates_b(product.b.conjugate),
      has_scalars_on_device(product.has_scalars_on_device) {
  direct = width == 1 && !has_scalars_on_device && (*product.alpha == 1 || *product.alpha == -1) &&
           (*product.beta == 0 || *product.beta == 1);
  if (!direct) return;
  alpha = static_cast<int>(*product.alpha);
  beta = static_cast<int>(*product.beta);
}

std::string Form::source() const {
  if (direct) return std::string(kTypes) + fmt::format(kDirect, alpha, beta);
  std::string scalars;
  std::string broadcasts = "\n  %zero.one = arith.constant dense<0.0> : !scalar";
  const auto broadcast = [&](std::string_view name) {
    broadcasts += fmt::format("\n  %{0} = kc.broadcast %{0}.one, %c : (!scalar, !m) -> !m", name);
  };
  broadcast("zero");
  for (const char* name :
       width == 1 ? std::vector{"alpha", "beta"} : std::vector{"alpha", "alpha_i", "beta", "beta_i"}) {
    scalars +=
        has_scalars_on_device ? fmt::format(", %{}.one: !scalar", name) : fmt::format(", %{}.given: f64", name);
    if (!has_scalars_on_device)
      broadcasts += fmt::format("\n  %{0}.one = tensor.from_elements %{0}.given : !scalar", name);
    broadcast(name);
  }
  return std::string(kTypes) + fmt::format(fmt::runtime(width == 1 ? kReal : kComplex),
                                           fmt::arg("scalars", scalars), fmt::arg("broadcasts", broadcasts),
                                           fmt::arg("ai", conjugates_a ? "minus_ai" : "ai"),
                                           fmt::arg("bi", conjugates_b ? "minus_bi" : "bi"),
                                           fmt::arg("minus_bi", conjugates_b ? "bi" : "minus_bi"));
}

}  // namespace kernelc::blas
