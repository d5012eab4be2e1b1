// residue.split. Both sides take one layout.
#include <fmt/format.h>

#include <numeric>

#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

namespace kernelc::cuda {
namespace {

class Split : public SchemeOperation {
 public:
  using SchemeOperation::SchemeOperation;

  TranslationUnit unit() const override {
    // The kernel keeps a word of codes for each residue in shared memory.
    const bool has_codes = scheme().units == numerics::Units::kFp8;
    const int codes = has_codes ? std::reduce(scheme().moduli, scheme().moduli + scheme().count) : 0;
    return {fmt::format("split_{}", format().name),
            "ozaki/split.cuh",
            {{"split_rows", format().type, kBlockThreads, codes * int{sizeof(uint32_t)}}}};
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return size_product({planes(), all_rows(operand), digit_planes(operand).row_bytes});
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const SplitArguments job{.tables = tables(queue),
                             .choice = data_of<numerics::Choice>(launch.inputs[2]),
                             .scales = data_of<numerics::RowScale>(launch.inputs[1]),
                             .x = matrices_of(launch.inputs[0]),
                             .first_term = launch.parameters[0],
                             .size_k = launch.inputs[0]->shape[2],
                             .digits = digit_planes(*launch.outputs[0])};
    queue.start_persistent(0, job.extent().tiles(SplitArguments::kTileRows, SplitArguments::kTileK), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_split(const Target& target, const backends::Fp64Op& op) {
  return std::make_unique<Split>(target, op);
}

}  // namespace kernelc::cuda
