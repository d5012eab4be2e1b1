#include "backends/common/ops/ozaki/residue.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <numeric>
#include <vector>
#include "numerics/ozaki/images.hpp"
#include "numerics/ozaki/modular.hpp"

namespace kernelc::backends {
namespace {

using numerics::Contract;
using numerics::Scheme;
using numerics::Units;

bool has_digits(const Scheme& scheme, int modulus, int radix) {
  if (radix != 0) {
    std::vector<numerics::DigitTriple> table(modulus);
    return scheme.units == Units::kFp8 &&
           numerics::fill_digit_table(modulus, radix, scheme.digit_limit, table.data());
  }
  for (int residue = 0; residue < modulus; ++residue) {
    const int digit = numerics::single_digit(residue, modulus, scheme.digit_limit);
    if (!numerics::is_digit(digit, scheme.digit_limit)) return false;
  }
  return true;
}

bool has_images(int modulus) {
  return modulus % 2 == 1 && modulus <= numerics::PlaceValues::kMostForTwoSums &&
         numerics::root_of_minus_one(modulus) != 0;
}

void add_moduli(std::string_view op, Shape moduli, Shape radices, Scheme& scheme) {
  const size_t most = scheme.is_complex ? numerics::kMaxComplexModuli : numerics::kMaxModuli;
  require(!moduli.empty() && moduli.size() <= most && radices.size() == moduli.size(), op,
          "it has too few or too many moduli or radices");
  double product = 1;
  for (size_t i = 0; i < moduli.size(); ++i) {
    const auto coprime = [&](int64_t earlier) { return std::gcd(earlier, moduli[i]) == 1; };
    const bool in_order = i == 0 || radices[i] != 0 || radices[i - 1] == 0;
    require(radices[i] < moduli[i] && in_order && std::ranges::all_of(moduli.first(i), coprime) &&
                has_digits(scheme, moduli[i], radices[i]) && (!scheme.is_complex || has_images(moduli[i])),
            op, fmt::format("modulus {} can't be used", moduli[i]));
    scheme.moduli[i] = moduli[i];
    scheme.radices[i] = radices[i];
    product *= static_cast<double>(moduli[i]);
  }
  require(product < 0x1.8p158, op, "the product of its moduli is too large");
  scheme.count = static_cast<int32_t>(moduli.size());
  numerics::fill_capacities(scheme);
  require(scheme.contract == Contract::kBits || scheme.capacity[scheme.count - 1] >= 2 * numerics::kLoopBudget, op,
          "its moduli are too few");
}

}  // namespace

Scheme SchemeAttributes::checked(std::string_view op) const {
  require(accuracy == ops::Accuracy::kBits ? bits >= 8 : bits == 0, op, "its bits don't suit its accuracy");
  const bool is_int8 = units == ops::Units::kInt8;
  require(is_int8 ? digit_limit == 128 : digit_limit == 16 || digit_limit == 32, op,
          "its digit limit does not suit its units");
  Scheme scheme{is_int8 ? Units::kInt8 : Units::kFp8, static_cast<Contract>(accuracy), static_cast<int32_t>(bits),
                static_cast<int32_t>(digit_limit)};
  scheme.is_complex = is_complex;
  add_moduli(op, moduli, radices, scheme);
  return scheme;
}

void check_elements(const plugin::Op& op, std::string_view name, const Scheme& scheme) {
  const kc_element wanted = scheme.is_complex ? KC_ELEMENT_COMPLEX_F64 : KC_ELEMENT_F64;
  const auto suits = [&](const kc_operand_type* x) { return x->kind != KC_OPERAND_TENSOR || x->element == wanted; };
  require(std::ranges::all_of(op.inputs(), suits) && std::ranges::all_of(op.outputs(), suits), name,
          "its tensors must be complex just if its scheme is");
}

}  // namespace kernelc::backends
