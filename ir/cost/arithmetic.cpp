#include "ir/cost/arithmetic.hpp"

#include <algorithm>
#include <kernelc/elements.hpp>

#include "ir/cost/amounts.hpp"
#include "ir/fusion/fused_expr.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;
using plan::spec;

// Any other opcode on floats is one instruction. Where the operand picks a branch, it is between 0.1 and 0.9.
// An f64 coefficient takes two moves, which the values of a thread share only in a formula that has no branch.
InstructionsByWidth float_opcode(std::string_view opcode) {
  static const std::map<std::string_view, InstructionsByWidth> counts{
      {"negf", {1, {1, 0}}},      {"absf", {1, {1, 0}}},      {"copysign", {1, {1, 0}}}, {"maximumf", {1, {12, 4}}},
      {"minimumf", {1, {12, 4}}}, {"maxnumf", {1, {6, 1}}},   {"minnumf", {1, {6, 1}}},  {"round", {3, {4, 2}}},
      {"divf", {10, {19, 8}}},    {"remf", {30, {174, 5}}},   {"sqrt", {10, {21, 8}}},   {"rsqrt", {4, {16, 5}}},
      {"cbrt", {16, {46, 16}}},   {"powf", {83, {240, 96}}},  {"exp", {8, {56, 15}}},    {"exp2", {4, {56, 15}}},
      {"expm1", {28, {64, 19}}},  {"log", {26, {72, 32}}},    {"log2", {27, {74, 34}}},  {"log10", {27, {74, 34}}},
      {"log1p", {24, {100, 49}}}, {"sin", {32, {90, 18}}},    {"cos", {32, {90, 18}}},   {"tan", {31, {128, 35}}},
      {"asin", {22, {85, 44}}},   {"acos", {22, {85, 44}}},   {"atan", {18, {78, 25}}},  {"atan2", {46, {160, 39}}},
      {"sinh", {23, {32, 10}}},   {"cosh", {15, {55, 22}}},   {"tanh", {15, {95, 40}}},  {"asinh", {36, {135, 67}}},
      {"acosh", {37, {110, 48}}}, {"atanh", {32, {110, 55}}}, {"erf", {22, {130, 47}}},  {"erfc", {45, {155, 65}}}};
  const auto found = counts.find(opcode);
  return found == counts.end() ? InstructionsByWidth{1, {1, 1}} : found->second;
}

Instructions instructions_of(const FusedExpr& expr, const FusedExpr::Instruction& each) {
  constexpr double kIntegerDivision = 20;
  constexpr double kCoordinate = 6;
  const std::string& opcode = each.opcode;
  if (each.operands.empty() || opcode == "bitcast") return {};
  if (opcode == "load_at") return {kCoordinate * static_cast<double>(each.operands.size())};
  const kc_element from = expr.type(each.operands.back());
  const double words = element_bytes(from) == 8 ? 2 : 1;
  if (opcode == "select") return {words};
  if (is_float_element(from) || is_float_element(each.type))
    return float_opcode(opcode).in(from == KC_ELEMENT_F64 || each.type == KC_ELEMENT_F64);
  const bool divides = opcode.find("div") != std::string::npos || opcode.starts_with("rem");
  return {divides ? words * kIntegerDivision : words};
}

}  // namespace

Instructions instructions_of(const FusedExpr& expr) {
  Instructions total;
  std::vector<bool> is_constant;  // such work is done once, and not for each place
  for (const FusedExpr::Instruction& each : expr.instructions()) {
    const auto is_known = [&](int operand) { return is_constant[operand]; };
    is_constant.push_back(each.operands.empty() ? each.opcode == "const" || each.opcode == "parameter"
                                                : std::ranges::all_of(each.operands, is_known));
    if (!is_constant.back()) total = total + instructions_of(expr, each);
  }
  return total;
}

void Arithmetic::add(const Instructions& each, const Expression& count) {
  instructions = plus(std::move(instructions), times(each.all, count));
  fp64 = plus(std::move(fp64), times(each.fp64, count));
}

Expression Arithmetic::issue_seconds() const { return over(instructions, spec("scalar")); }

// The table's FP64 rate may be that of tensor cores. Without them, no device has more than half of its f32 rate.
Expression Arithmetic::fp64_seconds() const { return over(times(2, fp64), min(spec("fp64"), spec("scalar"))); }

Expression Arithmetic::seconds() const {
  return fp64 == constant(0) ? issue_seconds() : max(issue_seconds(), fp64_seconds());
}

}  // namespace kernelc::ir
