// What a product does with its finished sums: a fused expression, whose result may go to a scaled output.
#pragma once

#include <optional>

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/fusion/scaled_writer.hpp"
#include "backends/cpu/mainloop/narrow_product.hpp"

namespace kernelc::cpu {

class Epilogue {
 public:
  Epilogue(const Machine& machine, const backends::FusedExpr& expr, const backends::ScaledOutput& scaled_output);

  const Interpreter& expr() const { return expr_; }
  // The columns of each call start at a multiple of this, and end at one or at the result's edge.
  int64_t column_unit() const { return scaled_output_ ? numerics::kScaleBlock : kColumnUnit; }
  int64_t scratch_floats() const { return expr_.scratch_bytes() / static_cast<int64_t>(sizeof(float)); }

  // One task's use of it.
  class Writer {
   public:
    Writer(const Epilogue& epilogue, const kc_operand* data, const kc_operand* scales,
           const ExprArguments& arguments, float* scratch);

    // It may change the sums.
    void write(const Grid::Place& block, const Sums& sums);
    // `gate` is a second product's sums, laid out alike.
    void write_rows(const Grid::Place& first, int64_t rows, int64_t columns, const FloatRows& sums,
                    float* gate = nullptr);

   private:
    Evaluator evaluator_;
    std::optional<ScaledWriter> scaled_writer_;
  };

 private:
  Machine machine_;
  Interpreter expr_;
  backends::ScaledOutput scaled_output_;
};

}  // namespace kernelc::cpu
