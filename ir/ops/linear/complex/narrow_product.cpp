#include "ir/ops/linear/complex/narrow_product.hpp"

#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/ops/linear/narrow_update.hpp"
#include "numerics/exact/conjugation.hpp"

namespace kernelc::ir {

void lower_complex_f32(Lowerer& lowerer, GemmOp op) {
  constexpr int kAddendSlot = 2;
  const Product product(op);
  const numerics::Conjugation conjugation{op.getConjA(), op.getConjB()};
  const auto part_of = [&](const Matrix& matrix, int part) {
    return lowerer.builder.component(oriented(lowerer, matrix), part == 1);
  };
  for (const int part : {0, 1}) {
    for (const int a_part : {0, 1}) {
      const bool is_first = a_part == 0;
      plan::Launch launch{.inputs = {part_of(product.a, a_part), part_of(product.b, a_part ^ part)},
                          .outputs = {part_of(product.result, part)},
                          .location = short_place_of(op),
                          .scaling = to_string(Scaling::kNone)};
      NarrowUpdate update{.result = KC_ELEMENT_F32,
                          .alpha = conjugation.negates(part, a_part) ? -op.getAlpha() : op.getAlpha(),
                          .beta = is_first ? op.effective_beta() : 1,
                          .mask = {op.getTriangle(), 3}};
      if (update.beta != 0 || keeps_part_of_c(op)) {
        update.mask.c = kAddendSlot;
        launch.inputs.push_back(is_first ? part_of(product.c, part) : launch.outputs.front());
      }
      lowerer.builder.launch(kMatmul, {{"epilogue", update.epilogue().text()}}, std::move(launch));
    }
  }
}

}  // namespace kernelc::ir
