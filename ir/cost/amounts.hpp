// Arithmetic on the real amounts that costs are made of. It folds constants, since people read costs in the IR and
// in plans.
#pragma once

#include <utility>
#include <vector>

#include "ir/interfaces/shapes.hpp"

namespace kernelc::ir {

inline bool is_known(const plan::Expression& amount) { return amount.kind == plan::Expression::Kind::kConstant; }

plan::Expression times(plan::Expression left, plan::Expression right);
plan::Expression times(double factor, plan::Expression amount);
plan::Expression plus(plan::Expression left, plan::Expression right);
plan::Expression over(plan::Expression amount, plan::Expression rate);

// `factor` times the number of elements in the shape.
plan::Expression per_element(double factor, const Shape& shape);

// A sum of many terms. The layers of a model repeat, so equal terms are counted and not listed.
class TermSum {
 public:
  void add(plan::Expression term);
  plan::Expression total() const;

 private:
  std::vector<std::pair<plan::Expression, double>> terms_;
};

}  // namespace kernelc::ir
