#include "backends/common/ops/ozaki/fp64_ops.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "numerics/ozaki/digits.hpp"

namespace kernelc::backends {
namespace {

using numerics::Contract;
using numerics::Scheme;
using numerics::Units;

// One word for each operand, and one letter for each axis. A tensor's letters are capitals.
// Axes with one letter have one size. An op with alpha and beta may also take c, shaped like its first output.
struct Signature {
  std::string_view name;
  Fp64Kind kind;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  size_t parameters = 0;
};

const std::vector<Signature>& forms() {
  static const std::vector<Signature> all{
      {"gemm", Fp64Kind::kGemm, {"BMK", "BNK"}, {"BMN"}},
      {"residue.summarize", Fp64Kind::kSummarize, {"BMK"}, {"bmk"}},
      {"residue.scale", Fp64Kind::kScale, {"bmk", "bnk"}, {"", "bmk", "bnk"}},
      {"residue.split", Fp64Kind::kSplit, {"BMT", "bmk", ""}, {"bmt"}, 1},
      {"residue.product", Fp64Kind::kProduct, {"bmt", "bnt", ""}, {"bmn"}, 1},
      {"residue.reconstruct", Fp64Kind::kReconstruct, {"bmn", "bmk", "bnk", ""}, {"BMN", "bmn"}},
      {"residue.fallback", Fp64Kind::kFallback, {"BMK", "BNK", "bmk", "bnk", "bmn"}, {"BMN"}},
  };
  return all;
}

bool has_epilogue(Fp64Kind kind) {
  return kind == Fp64Kind::kGemm || kind == Fp64Kind::kReconstruct || kind == Fp64Kind::kFallback;
}

bool has_type(const kc_operand_type* type, std::string_view axes) {
  const bool tensor = !axes.empty() && axes[0] <= 'Z';
  return type->rank == static_cast<int32_t>(axes.size()) &&
         (tensor ? type->kind == KC_OPERAND_TENSOR && type->element == KC_ELEMENT_F64
                 : type->kind == KC_OPERAND_OPAQUE);
}

// Whether the op takes c.
bool check_types(const plugin::Op& op, const Signature& form) {
  const bool has_c = has_epilogue(form.kind) && op.inputs().size() == form.inputs.size() + 1;
  require_types(
      std::ranges::equal(op.inputs().first(op.inputs().size() - (has_c ? 1 : 0)), form.inputs, has_type) &&
          std::ranges::equal(op.outputs(), form.outputs, has_type) &&
          (!has_c || has_type(op.inputs().back(), form.outputs[0])),
      op.name());
  return has_c;
}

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

void read_moduli(const plugin::Op& op, Scheme& scheme) {
  constexpr int64_t kLargestModulus = 2047;
  const auto moduli = op.integers("moduli");
  const auto radices = op.integers("radices");
  require(!moduli.empty() && moduli.size() <= numerics::kMaxModuli && radices.size() == moduli.size(), op.name(),
          "it has too few or too many moduli or radices");
  double product = 1;
  for (size_t i = 0; i < moduli.size(); ++i) {
    const auto coprime = [&](int64_t earlier) { return std::gcd(earlier, moduli[i]) == 1; };
    const bool in_order = i == 0 || radices[i] != 0 || radices[i - 1] == 0;
    require(moduli[i] >= 2 && moduli[i] <= kLargestModulus && radices[i] >= 0 && radices[i] < moduli[i] &&
                in_order && std::ranges::all_of(moduli.first(i), coprime) &&
                has_digits(scheme, moduli[i], radices[i]),
            op.name(), fmt::format("modulus {} can't be used", moduli[i]));
    scheme.moduli[i] = moduli[i];
    scheme.radices[i] = radices[i];
    product *= static_cast<double>(moduli[i]);
  }
  require(product < 0x1.8p158, op.name(), "the product of its moduli is too large");
  require(scheme.contract == Contract::kBits || product > 0x1p110, op.name(), "its moduli are too few");
  scheme.count = static_cast<int32_t>(moduli.size());
  numerics::fill_capacities(scheme);
}

Scheme read_scheme(const plugin::Op& op) {
  constexpr std::array<std::string_view, 3> kContracts{"standard", "exact", "bits"};
  const auto* contract = std::ranges::find(kContracts, op.text("accuracy"));
  require(contract != kContracts.end(), op.name(), "its accuracy is unknown");
  const int64_t bits = op.integer("bits");
  require(*contract == "bits" ? bits >= 8 && bits <= 64 : bits == 0, op.name(), "its bits are out of range");
  const std::string_view units = op.text("units");
  const int64_t limit = op.integer("digit_limit");
  require((units == "int8" && limit == 128) || (units == "fp8" && (limit == 16 || limit == 32)), op.name(),
          "its units or their digit limit are unknown");
  Scheme scheme{units == "int8" ? Units::kInt8 : Units::kFp8, static_cast<Contract>(contract - kContracts.begin()),
                static_cast<int32_t>(bits), static_cast<int32_t>(limit)};
  read_moduli(op, scheme);
  return scheme;
}

numerics::Prepared read_prepared(const plugin::Op& op) {
  return static_cast<numerics::Prepared>(read_word(op, "prepared", {"neither", "a", "b", "alone"}));
}

// The size that each letter of a Signature stands for.
class LetterSizes {
 public:
  LetterSizes() { size_.fill(-1); }

  bool match(const kc_operand& operand, std::string_view axes) {
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      int64_t& size = size_[slot(axes[axis])];
      if (size >= 0 && size != operand.shape[axis]) return false;
      size = operand.shape[axis];
    }
    return true;
  }

  // -1 if no operand has that axis.
  int64_t operator[](char letter) const { return size_[slot(letter)]; }

 private:
  static size_t slot(char letter) { return letter % 32; }

  std::array<int64_t, 32> size_;
};

}  // namespace

Fp64Op read_fp64_op(const plugin::Op& op) {
  const auto form = std::ranges::find(forms(), op.name(), &Signature::name);
  require(form != forms().end(), op.name(), "this plugin has no such op");
  Fp64Op read{form->kind};
  const bool has_c = check_types(op, *form);
  if (has_epilogue(read.kind)) read.epilogue = {op.real("alpha"), op.real("beta"), has_c};
  if (read.kind != Fp64Kind::kGemm) read.scheme = read_scheme(op);
  if (read.kind == Fp64Kind::kScale && op.has("prepared")) read.scheme.prepared = read_prepared(op);
  if (read.kind == Fp64Kind::kSplit) read.side = op.integer("side") == 0 ? 0 : 1;
  return read;
}

void Fp64Op::check_shapes(const kc_launch& launch) const {
  const Signature& form = *std::ranges::find(forms(), kind, &Signature::kind);
  LetterSizes sizes;
  bool fit = launch.parameter_count == form.parameters;
  for (size_t i = 0; i < launch.input_count; ++i) {
    fit = fit && sizes.match(*launch.inputs[i], i < form.inputs.size() ? form.inputs[i] : form.outputs[0]);
  }
  for (size_t i = 0; i < launch.output_count; ++i) fit = fit && sizes.match(*launch.outputs[i], form.outputs[i]);
  require_shapes(fit && (form.parameters == 0 || (launch.parameters[0] >= 0 && launch.parameters[0] % 256 == 0)),
                 form.name);
  require(kind == Fp64Kind::kGemm || sizes['k'] <= numerics::kMaxK, form.name,
          "residues take an inner size of at most 2^31 - 1");
}

}  // namespace kernelc::backends
