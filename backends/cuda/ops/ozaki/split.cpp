// residue.split. Both sides take one layout.
#include <numeric>

#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

namespace kernelc::cuda {
namespace {

class Split : public SchemeOperation<backends::ResidueSplitOp> {
 public:
  using SchemeOperation::SchemeOperation;

  TranslationUnit unit() const override {
    // The kernel keeps a word of codes for each residue in shared memory, and one more for an even modulus.
    const bool has_codes = scheme().units == numerics::Units::kFp8;
    const int codes = has_codes ? std::reduce(scheme().moduli, scheme().moduli + scheme().count, 1) : 0;
    return {unit_name("split"),
            "ozaki/split.cuh",
            {{"split_rows", kernel_form(), kBlockThreads, codes * int{sizeof(uint32_t)}}}};
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return size_product({planes(), all_rows(operand), digit_planes(operand).row_bytes});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const DigitPlanes digits = digit_planes(launch.digits);
    const SplitArguments job{.tables = tables(queue),
                             .choice = data_of<numerics::Choice>(launch.choice),
                             .scales = data_of<numerics::RowScale>(launch.scales),
                             .x = matrices_of(launch.x),
                             .first_term = launch.first_k,
                             .size_k = parts() * launch.sizes.slice_k,
                             .digits = digits,
                             .across = matrices_of(launch.x).rows_are_closer(),
                             .conjugates = op().conj,
                             .is_b = op().side == 1,
                             .padded_k = parts() * digits.row_bytes / format().bytes};
    queue.start_persistent(0, job.extent().tiles(SplitArguments::kTileRows, SplitArguments::kTileK), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_residue_split(const Target& target, const plugin::Op& op) {
  return std::make_unique<Split>(target, op);
}

}  // namespace kernelc::cuda
