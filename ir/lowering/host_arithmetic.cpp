#include "ir/lowering/host_arithmetic.hpp"

#include <llvm/ADT/StringMap.h>

#include "ir/fusion/element_ops.hpp"

namespace kernelc::ir {
namespace {

using plan::Expression;
using Opcode = Expression::Kind;

int bit_width_of(mlir::Value integer) {
  return integer.getType().isIndex() ? 64 : static_cast<int>(integer.getType().getIntOrFloatBitWidth());
}

Expression zero_extended(Expression x, int width) {
  return width == 64 ? std::move(x) : combine(Opcode::kAnd, std::move(x), whole((int64_t{1} << width) - 1));
}

Expression wrapped_to(Expression x, int width) {
  if (width == 1 || width == 64) return zero_extended(std::move(x), width);
  return combine(Opcode::kSignExtend, std::move(x), whole(width));
}

Expression comparison(llvm::StringRef predicate, const Expression& x, const Expression& y) {
  if (predicate == "eq") return combine(Opcode::kEqual, x, y);
  if (predicate == "ne") return whole(1) - combine(Opcode::kEqual, x, y);
  // Extending the sign keeps the unsigned order too.
  const Opcode less = predicate.starts_with('u') ? Opcode::kLessUnsigned : Opcode::kLess;
  if (predicate.ends_with("lt")) return combine(less, x, y);
  if (predicate.ends_with("gt")) return combine(less, y, x);
  return whole(1) - (predicate.ends_with("le") ? combine(less, y, x) : combine(less, x, y));
}

Expression bit_count(llvm::StringRef name, Expression x, int width) {
  const auto ones = [&](const Expression& bits) { return combine(Opcode::kCountOnes, bits, whole(width)); };
  if (name == "ctpop") return ones(x);
  // Either sets every bit from the first one on, and leaves the zeros that are to be counted.
  if (name == "cttz") return whole(width) - ones(combine(Opcode::kOr, x, whole(0) - x));
  for (int places = 1; places < width; places *= 2)
    x = combine(Opcode::kOr, x, combine(Opcode::kShiftRight, x, whole(places)));
  return whole(width) - ones(x);
}

Opcode opcode_of(llvm::StringRef name) {
  using enum Expression::Kind;
  static const llvm::StringMap<Opcode> opcodes{
      {"addi", kAdd},
      {"subi", kSubtract},
      {"divsi", kDivide},
      {"divui", kDivideUnsigned},
      {"floordivsi", kFloorDivide},
      {"ceildivsi", kCeilDivide},
      {"ceildivui", kCeilDivideUnsigned},
      {"remsi", kRemainder},
      {"remui", kRemainderUnsigned},
      {"maxsi", kMax},
      {"maxui", kMaxUnsigned},
      {"minsi", kMin},
      {"minui", kMinUnsigned},
      {"andi", kAnd},
      {"ori", kOr},
      {"xori", kXor},
      {"shli", kShiftLeft},
      {"shrsi", kShiftRight},
      {"shrui", kShiftRightUnsigned},
  };
  return opcodes.at(name);
}

}  // namespace

Expression host_arithmetic(mlir::Operation* op, Shape operands) {
  const llvm::StringRef name = op->getName().stripDialect();
  const int from = bit_width_of(op->getOperand(0));
  const int to = bit_width_of(op->getResult(0));
  const bool is_unsigned = name.ends_with("ui");
  if (is_unsigned) {
    for (Expression& operand : operands) operand = zero_extended(std::move(operand), from);
  }
  const Expression& x = operands[0];
  if (name == "cmpi") return comparison(predicate_of(op), x, operands[1]);
  if (name == "select") return operands[2] + x * (operands[1] - operands[2]);
  if (name.starts_with("ct")) return bit_count(name, x, from);
  if (name == "absi") return wrapped_to(max(x, whole(0) - x), to);
  if (name == "muli") return wrapped_to(product(operands), to);
  if (operands.size() == 2) return wrapped_to(combine(opcode_of(name), x, operands[1]), to);
  if (to <= from) return wrapped_to(x, to);
  // As a signed number, true is -1.
  return from == 1 && !is_unsigned ? whole(0) - x : x;
}

std::optional<Expression> without_wrapping(mlir::Operation* op, const Shape& operands) {
  const llvm::StringRef name = op->getName().stripDialect();
  if (bit_width_of(op->getOperand(0)) == 1 || bit_width_of(op->getResult(0)) == 1) return std::nullopt;
  if (name == "addi" || name == "subi") return combine(opcode_of(name), operands[0], operands[1]);
  if (name == "muli") return product(operands);
  if (name == "trunci" || name == "extui" || name.starts_with("index_cast")) return operands[0];
  return std::nullopt;
}

bool is_division(mlir::Operation* op) {
  const llvm::StringRef name = op->getName().stripDialect();
  return name.contains("div") || name.starts_with("rem");
}

}  // namespace kernelc::ir
