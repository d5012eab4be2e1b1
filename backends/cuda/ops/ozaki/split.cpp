// residue.split. Both sides take one layout.
#include <fmt/format.h>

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
    return {fmt::format("split_{}", format().name),
            "ozaki/split.cuh",
            {{"split_rows", format().type, kBlockThreads, codes * int{sizeof(uint32_t)}}}};
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return size_product({planes(), all_rows(operand), digit_planes(operand).row_bytes});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const SplitArguments job{.tables = tables(queue),
                             .choice = data_of<numerics::Choice>(launch.choice),
                             .scales = data_of<numerics::RowScale>(launch.scales),
                             .x = matrices_of(launch.x),
                             .first_term = launch.first_k,
                             .size_k = launch.sizes.slice_k,
                             .digits = digit_planes(launch.digits),
                             .across = matrices_of(launch.x).rows_are_closer()};
    queue.start_persistent(0, job.extent().tiles(SplitArguments::kTileRows, SplitArguments::kTileK), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_residue_split(const Target& target, const plugin::Op& op) {
  return std::make_unique<Split>(target, op);
}

}  // namespace kernelc::cuda
