// The op `residue.split`: an operand's digits for every chosen modulus, in one pass over it.
#include <vector>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "backends/cpu/ops/ozaki/parts.hpp"
#include "numerics/ozaki/digits.hpp"
#include "numerics/ozaki/images.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kBlockRows = kMostTileColumns;
// So a block lies wholly inside the guard's head, or wholly outside it.
constexpr int64_t kBlockK = numerics::kHeadTerms;

Word bytes_of(int first, int second = 0, int third = 0) {
  return (first & 0xFF) | (second & 0xFF) << 8 | (third & 0xFF) << 16;
}

// The FP8 plan's digits, by residue. The unsigned side adds to them what keeps them positive and leaves the residue
// as it is, so products need no correction.
std::vector<Word> digit_table(int modulus, int radix, int limit, bool is_signed) {
  std::vector<Word> table(modulus);
  if (radix == 0) {
    for (int residue = 0; residue < modulus; ++residue) {
      const int digit = numerics::single_digit(residue, modulus, limit);
      table[residue] = bytes_of(digit < 0 && !is_signed ? digit + modulus : digit);
    }
    return table;
  }
  std::vector<numerics::DigitTriple> triples(modulus);
  numerics::fill_digit_table(modulus, radix, limit, triples.data());
  const int bias = is_signed ? 0 : limit;
  for (int residue = 0; residue < modulus; ++residue) {
    const auto [low, high, sum] = triples[residue];
    table[(residue + bias * (1 + radix)) % modulus] = bytes_of(low + bias, high + bias, sum + 2 * bias);
  }
  return table;
}

class Split : public OperationOf<backends::ResidueSplitOp> {
 public:
  Split(const Machine& machine, const plugin::Op& op) : OperationOf(machine, op), tables_(op_.scheme.count) {
    const numerics::Scheme& scheme = op_.scheme;
    for (int i = 0; i < scheme.count; ++i) {
      const int modulus = scheme.moduli[i];
      const bool by_table = scheme.units == numerics::Units::kFp8;
      if (by_table) tables_[i] = digit_table(modulus, scheme.radices[i], scheme.digit_limit, is_signed());
      const int64_t middle = (int64_t{1} << 32) % modulus;
      const int64_t high = middle * middle % modulus;
      // A conjugate has the same images, in the other order.
      const int64_t root = scheme.is_complex ? (op_.conj ? -1 : 1) * numerics::root_of_minus_one(modulus) : 0;
      const auto weight = [&](int64_t value) { return static_cast<double>(value % modulus); };
      rules_.push_back({Reducer::onto(is_signed() && !by_table ? -(modulus / 2) : 0, modulus),
                        {weight(middle), weight(high)},
                        {weight(root), weight(root * middle), weight(root * high)},
                        by_table ? tables_[i].data() : nullptr,
                        numerics::products_of(scheme, i)});
    }
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return Digits(operand, digit_kernels_, op_.scheme, static_cast<int>(op_.side)).bytes();
  }

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const Scales scales(launch.scales);
    const numerics::Choice& choice = choice_in(launch.choice);
    if (choice.skips()) return;
    const Digits digits(launch.digits, digit_kernels_, op_.scheme, static_cast<int>(op_.side));
    const Grid grid(Shape(launch.x), kBlockRows, kBlockK);
    team_for(launch).run(launch, grid.count(), [&](int64_t task, char* scratch) {
      const auto [batch, top, term] = grid[task];
      const Matrix block = matrix_of(launch.x, batch).block(top, term, kBlockRows, kBlockK);
      const int64_t size_k = round_up(block.columns, kTermUnit);
      const int64_t place = launch.first_k + term;
      auto* packed = reinterpret_cast<double*>(scratch);
      pack_parts(kernels_, parts_, block, digits.height(), size_k, packed);
      for (int64_t i = 0; i < block.rows; i += digits.height()) {
        const int64_t row = top + i;
        digit_kernels_.split({
            .entries = packed + i * parts_ * size_k,
            .parts = parts_,
            .height = digits.height(),
            .size_k = size_k,
            .rows = scales.lanes(batch, row),
            .rules = rules_.data(),
            .moduli = choice.count,
            .is_signed = is_signed(),
            .magnitude_limit = numerics::magnitude_limit(op_.scheme),
            .digits = digits.at(0, batch, row, term),
            .plane_words = digits.plane_words(),
            .magnitudes =
                place < choice.magnitude_terms ? digits.at(digits.magnitude_plane(), batch, row, term) : nullptr,
            .pattern = place < choice.pattern_terms ? digits.at(digits.pattern_plane(), batch, row, term) : nullptr,
        });
      }
    });
  }

 private:
  bool is_signed() const { return op_.side == 1; }

  Team team_for(const Launch& launch) const {
    const Shape shape(launch.x);
    return {machine_, 16.0 * parts_ * static_cast<double>(shape.entries()),
            kBlockRows * parts_ * lesser(round_up(shape.columns, kTermUnit), kBlockK) * int64_t{sizeof(double)}};
  }

  std::vector<std::vector<Word>> tables_;
  std::vector<DigitRule> rules_;

  const DigitKernels& digit_kernels_ = *kernels_.digits;
  int parts_ = numerics::parts_of(op_.scheme);
};

}  // namespace

std::unique_ptr<Operation> make_residue_split(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Split>(machine, op);
}

}  // namespace kernelc::cpu
