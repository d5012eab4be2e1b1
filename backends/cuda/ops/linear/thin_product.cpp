// thin_product: cuts the terms into parts where the rows alone would leave the device idle.
#include <fmt/format.h>

#include <algorithm>

#include "backends/common/ops/linear/thin_product.hpp"
#include "backends/cuda/host/emulation.hpp"
#include "backends/cuda/ops/linear/thin_arguments.hpp"

namespace kernelc::cuda {
namespace {

// A constant, so that every device splits a sum into the same parts, and so rounds it alike.
constexpr int64_t kWantedThinBlocks = 1024;
// The partial sums of so many terms add under 2% to the traffic.
constexpr int64_t kLeastThinK = 1024;

class ThinProduct : public OperationOf<backends::ThinProductOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit(
        "thin_product", "linear/thin_product.cuh",
        {{"thin_product", "OneVector"}, {"thin_product", "EightVectors"}, {"add_thin_parts", "OneVector"}},
        expr_source("After", op().epilogue) +
            fmt::format("struct OneVector {{\n  using Method = {};\n  using Epilogue = After;\n"
                        "  static constexpr bool kFastFp64 = {};\n  static constexpr int kVectors = 1;\n}};\n"
                        "struct EightVectors : OneVector {{\n  static constexpr int kVectors = 8;\n}};\n",
                        method_type(op().method, target()), target().fast_fp64));
  }

  size_t scratch_size(const Launch& launch) const override {
    const auto sizes = op().bind(launch, slots_);
    const int64_t most_parts = std::min(sizes.terms / kLeastThinK, kWantedThinBlocks);
    const auto rows = static_cast<int64_t>(size_product({sizes.batch, sizes.rows, most_parts}));
    return most_parts < 2
               ? 0
               : std::min(rows, kWantedThinBlocks * ThinArguments::kBlockRows) * sizes.vectors * sizeof(double);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const auto [batch, rows, vectors, terms, a, b, c, epilogue] = op().bind(launch, slots_);
    const int64_t blocks = batch * divide_up(rows, ThinArguments::kBlockRows);
    const int64_t wanted = std::max<int64_t>(std::min(terms / kLeastThinK, kWantedThinBlocks / blocks), 1);
    const int64_t part_terms = round_up(std::max<int64_t>(divide_up(terms, wanted), 1), ThinArguments::kSegmentK);
    const int64_t parts = std::max<int64_t>(divide_up(terms, part_terms), 1);
    const ThinArguments job{epilogue,
                            a,
                            b,
                            c,
                            op().update,
                            batch,
                            rows,
                            terms,
                            part_terms,
                            static_cast<int32_t>(parts),
                            static_cast<int32_t>(vectors),
                            static_cast<double*>(launch.scratch),
                            emulation_counters(launch)};
    queue.start(vectors == 1 ? 0 : 1, blocks * parts, job);
    if (parts > 1) queue.start(2, divide_up(batch * rows * vectors, kBlockThreads), job);
  }

 private:
  const backends::ExprSlots slots_{op().epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_thin_product(const Target& target, const plugin::Op& op) {
  return std::make_unique<ThinProduct>(target, op);
}

}  // namespace kernelc::cuda
