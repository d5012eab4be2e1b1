#include "backends/common/source_ops.hpp"

#include <algorithm>
#include <array>

namespace kernelc::backends {

// The compiler's verifiers admit only types that these plugins have.
void require_source_op(const plugin::Op& op) {
  constexpr auto kOwnOps = std::to_array<std::string_view>({"kc.gemm",
                                                            "kc.attention",
                                                            "kc.softmax",
                                                            "kc.layer_norm",
                                                            "kc.rms_norm",
                                                            "kc.quantize",
                                                            "kc.dequantize",
                                                            "kc.gather",
                                                            "kc.broadcast",
                                                            "kc.transpose",
                                                            "kc.reshape",
                                                            "kc.sddmm",
                                                            "kc.spmm",
                                                            "kc.values",
                                                            "kc.with_values",
                                                            "kc.sparse_attention",
                                                            "kc.sparse_attention_grad",
                                                            "kc.stencil",
                                                            "kc.reduce",
                                                            "kc.dot",
                                                            "kc.route",
                                                            "kc.dispatch",
                                                            "kc.grouped_gemm",
                                                            "kc.combine"});
  const std::string_view dialect = op.name().substr(0, op.name().find('.'));
  if (dialect == "arith" || dialect == "math" || dialect == "tensor") return;
  if (std::ranges::count(kOwnOps, op.name()) == 0)
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "it has no such op");
}

}  // namespace kernelc::backends
