// The op `matmul`, and what other products of operands narrower than f64 share with it.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "plan/ops/linear/matmul.gen.hpp"

namespace kernelc::backends {

// How the operands are scaled, and what becomes of the sums.
struct MatmulForm {
  enum class Kind { kPlain, kPerTensor, kPerBlock, kMxfp8, kWeightsOnly };

  struct GemmOperand {
    GemmOperand(std::string_view op, kc_element values, kc_element scale_type,
                const std::optional<std::vector<int64_t>>& block, bool has_tensor_scales = false);

    bool is_scaled() const { return scales != KC_ELEMENT_NONE; }
    bool is_fp4() const { return element == KC_ELEMENT_UI8; }
    // Whether it has that many terms, and a scale for each block of them.
    bool fits(const kc_operand& values, const kc_operand* given_scales, int64_t size_k) const;

    kc_element element;      // ui8 for FP4
    kc_element scales;       // none if it is plain. Bytes count as the float that they hold
    int64_t block_rows = 0;  // 0 for all
    int64_t block_k = 0;
    bool is_tensor_scaled;
  };

  // `declared` is the generated struct of an op that has MatmulAttributes. It hands that many sums to its epilogue.
  template <class Declared>
  MatmulForm(const Declared& declared, const plugin::Op& op, int sums)
      : a(Declared::kName, declared.types.a.element, declared.types.a_scales.element, declared.a_block),
        b(Declared::kName, declared.types.b.element, declared.types.b_scales.element, declared.b_block,
          declared.tensor_scaled),
        kind(kind_of(Declared::kName, a, b)),
        scaled_output(ScaledOutput::of(declared)),
        epilogue(op, "epilogue",
                 {3, declared.own_inputs, declared.own_outputs, KC_ELEMENT_F32, declared.has_data, sums}) {
    require_types(result_rank(op) == 3, Declared::kName);
  }

  // Whether the scales and the results fit a and b.
  template <class Launch>
  bool fits(const Launch& launch) const {
    const int64_t shape[] = {launch.a.shape[0], launch.sizes.m, launch.sizes.n};
    return a.fits(launch.a, launch.a_scales, launch.sizes.k) && b.fits(launch.b, launch.b_scales, launch.sizes.k) &&
           scaled_output.fits(launch.data, launch.scales, shape) && epilogue.fits(launch, shape);
  }

  GemmOperand a;
  GemmOperand b;
  Kind kind;
  ScaledOutput scaled_output;
  FusedExpr epilogue;

 private:
  static Kind kind_of(std::string_view op, const GemmOperand& a, const GemmOperand& b);
};

struct MatmulOp : ops::Matmul, MatmulForm {
  explicit MatmulOp(const plugin::Op& op) : Matmul(op), MatmulForm(static_cast<const Matmul&>(*this), op, 1) {}
  void check_shapes(const Launch& launch) const { require_shapes(fits(launch), kName); }
};

}  // namespace kernelc::backends
