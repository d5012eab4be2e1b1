// Evaluates a function with plain loops. Trial 0 is the reference, and keeps all the precision that it has. Each
// later trial is as wrong as a backend may be: its ops stray by what their arithmetic allows, and round to their
// types. How far those land from the reference is the error that the program itself explains.
#pragma once

#include <functional>

#include "tools/kernelc/check/plain/value.hpp"
#include "tools/kernelc/check/source.hpp"

namespace kernelc::check::plain {

using Values = std::vector<Value>;

// One op in one trial.
struct Call {
  const SourceOp& op;
  Values inputs;
  std::vector<Type> types;  // of its results
  Workers& workers;
  int trial;
  uint64_t seed;
  // Each takes its block's arguments, and gives the operands of its terminator.
  std::vector<std::function<Values(const Values&)>> regions{};

  bool is_reference() const { return trial == 0; }
  // Zeros, of that result's type.
  Value result(const Shape& shape, size_t index = 0) const;
  Shape integers(const std::string& attribute) const;
  // How this trial quantises the operands of a product.
  std::string recipe() const;
  // The value, off by the allowance unless this is the reference. `at` tells the op's values apart.
  Real stray(Real value, Real allowance, int64_t at) const;
};

using Rule = std::function<Values(const Call&)>;

// To initialise a constant with, in the ops' own file.
bool register_rules(std::map<std::string, Rule> rules);
// The same for the rules that take the place of those where the first result or an input is complex. An op that has
// none gets its complex values as they are.
bool register_complex_rules(std::map<std::string, Rule> rules);
// What the op's real rule gives for these inputs, in the type of a part of its result. `draw` varies its errors.
Value on_reals(const Call& call, Values inputs, int draw);
bool has_rule(const std::string& op_name);

// One for each result.
Values evaluate(const SourceFunction& function, const Values& arguments, int trial, Workers& workers);

// The unit roundoff of the arithmetic in which values of the type are computed.
inline Real working_roundoff(Dtype dtype) { return dtype == Dtype::kF64 ? 0x1p-53L : 0x1p-24L; }

}  // namespace kernelc::check::plain
