#include "ir/interfaces/op_interfaces.hpp"

#include "ir/dialect/complex.hpp"
#include "ir/dialect/locations.hpp"
#include "ir/interfaces/op_interfaces.defs.inc"

namespace kernelc::ir {

void add_history_effects(mlir::Operation* op, Effects& effects) {
  const mlir::Attribute scaling = op->getAttr("scaling");
  if (!scaling || enum_of<Scaling>(scaling) != Scaling::kDelayed) return;
  effects.emplace_back(mlir::MemoryEffects::Allocate::get(), op->getOpResult(0));
  effects.emplace_back(mlir::MemoryEffects::Write::get(), op->getOpResult(0));
}

mlir::LogicalResult verify_complex_is_taken(mlir::Operation* op) {
  if (!mlir::isa<KCDialect>(op->getDialect()) || op->hasTrait<TakesComplex>() || !has_complex(op))
    return mlir::success();
  return error_at(op) << "it does not take complex numbers; kc.real and kc.imag give their parts";
}

bool is_source_op(mlir::Operation* op) {
  return mlir::isa_and_present<KCDialect>(op->getDialect()) || mlir::isa<DescribedOp>(op);
}

plan::Attributes describe(mlir::Operation* op) {
  auto described = mlir::dyn_cast<DescribedOp>(op);
  return described ? described.describe() : declared_attributes(op);
}

plan::Attributes declared_attributes(mlir::Operation* op) {
  plan::Attributes attributes;
  for (const AttributeSchema& attribute : mlir::cast<DeclaredOp>(op).schema().attributes) {
    if (std::optional<plan::Attribute> value = attribute.read(op)) {
      attributes.emplace(attribute.name, std::move(*value));
    } else if (!attribute.fallback.empty() && attribute.since == 0) {
      attributes.emplace(attribute.name, std::string(attribute.fallback));
    }
  }
  return attributes;
}

int since_of(mlir::Operation* op) {
  auto declared = mlir::dyn_cast<DeclaredOp>(op);
  if (!declared) return 0;
  int since = declared.schema().since;
  const plan::Attributes told = describe(op);
  for (const AttributeSchema& attribute : declared.schema().attributes) {
    const auto value = told.find(std::string(attribute.name));
    if (value == told.end()) continue;
    since = std::max(since, attribute.since);
    // A list of cases is told as one text, with spaces between them.
    llvm::SmallVector<llvm::StringRef> given;
    if (const auto* text = std::get_if<std::string>(&value->second)) llvm::StringRef(*text).split(given, ' ');
    for (const EnumCase& each : attribute.cases) {
      if (llvm::is_contained(given, llvm::StringRef(each.spelling))) since = std::max(since, each.since);
    }
  }
  return since;
}

std::string source_name(mlir::Operation* op) {
  auto declared = mlir::dyn_cast<DeclaredOp>(op);
  const bool is_piece = written_name(op) != op->getName().getStringRef();
  if (!is_piece && declared && !declared.schema().written_as.empty())
    return std::string(declared.schema().written_as);
  return written_name(op).str();
}

}  // namespace kernelc::ir
