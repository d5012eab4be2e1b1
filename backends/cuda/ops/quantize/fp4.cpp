// quantize_fp4 and dequantize_fp4: one launch each, and one more to find NVFP4's tensor scale.
#include "backends/common/ops/quantize/fp4.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operation.hpp"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {
namespace {

TranslationUnit unit_of(const std::vector<std::string_view>& functions, kc_element wide, int64_t block) {
  const std::string traits = block == numerics::kMxBlock ? "Mxfp4" : "Nvfp4";
  std::vector<Kernel> kernels;
  kernels.reserve(functions.size());
  for (const std::string_view function : functions)
    kernels.emplace_back(function, traits).is_helper = function != functions[0];
  return generated_unit(functions[0], "quantize/fp4.cuh", std::move(kernels),
                        fmt::format("struct {} : Fp4Traits<{}, {}> {{}};\n", traits, device_type(wide), block));
}

Fp4Arguments arguments_for(const backends::Fp4Tensors& tensors) {
  return {tensors, divide_up(tensors.columns(), Fp4Arguments::kSpanColumns)};
}

int64_t blocks_for(const Fp4Arguments& job) {
  return divide_up(job.tensors.all_rows * job.row_spans, kBlockThreads / kWarpThreads);
}

class QuantizeFp4 : public OperationOf<backends::QuantizeFp4Op> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    std::vector<std::string_view> functions{"quantize_fp4"};
    if (op().has_tensor_scale) functions.emplace_back("survey_for_fp4");
    return unit_of(functions, op().types.x.element, op().block);
  }

  size_t scratch_size(const Launch& /*launch*/) const override {
    return op().has_tensor_scale ? sizeof(TensorSurvey) : 0;
  }

  void launch(const Launch& launch, Queue& queue) const override {
    Fp4Arguments job = arguments_for(backends::QuantizeFp4Op::tensors_of(launch));
    job.rounding = op().mx_rounding;
    // An empty tensor has a tensor scale too.
    const int64_t blocks = std::max<int64_t>(blocks_for(job), 1);
    if (op().has_tensor_scale) {
      job.survey = static_cast<TensorSurvey*>(launch.scratch);
      job.survey_blocks = static_cast<int32_t>(std::min<int64_t>(blocks, TensorSurvey::kMostBlocks));
      queue.start_whole(1, job.survey_blocks, job);
    }
    queue.start_persistent(0, blocks, job);
  }
};

class DequantizeFp4 : public OperationOf<backends::DequantizeFp4Op> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override { return unit_of({"dequantize_fp4"}, op().types.out.element, op().block); }

  void launch(const Launch& launch, Queue& queue) const override {
    const Fp4Arguments job = arguments_for(backends::DequantizeFp4Op::tensors_of(launch));
    queue.start(0, blocks_for(job), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_quantize_fp4(const Target& target, const plugin::Op& op) {
  return std::make_unique<QuantizeFp4>(target, op);
}

std::unique_ptr<Operation> make_dequantize_fp4(const Target& target, const plugin::Op& op) {
  return std::make_unique<DequantizeFp4>(target, op);
}

}  // namespace kernelc::cuda
