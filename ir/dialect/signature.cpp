#include "ir/dialect/signature.hpp"

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/JSON.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/TypeUtilities.h>

#include <kernelc/elements.hpp>
#include "ir/dialect/dialect.hpp"
#include "ir/dialect/marks.hpp"

namespace kernelc::ir {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::success;
using mlir::func::FuncOp;

std::string element_names() {
  std::string names;
  for (const kc_element_info& info : llvm::drop_begin(kElements))
    names += std::string(names.empty() ? "" : &info == &kElements.back() ? " or " : ", ") + info.name;
  return names;
}

std::optional<kc_element> known_element(mlir::Type type) {
  if (!type.isIntOrFloat() && !mlir::isa<mlir::ComplexType>(type)) return std::nullopt;
  std::string name;
  llvm::raw_string_ostream(name) << type;
  const kc_element_info* info = element_named(name);
  return info == nullptr ? std::nullopt : std::optional(info->element);
}

// Names go into JSON, C strings and messages.
bool is_name(llvm::StringRef text) {
  return !text.empty() && llvm::json::isUTF8(text) && llvm::none_of(text, [](unsigned char c) { return c < ' '; });
}

// An argument or a result.
struct Parameter {
  FuncOp function;
  bool is_result;
  unsigned index;
  mlir::Type type;
  llvm::ArrayRef<mlir::NamedAttribute> attributes;

  mlir::InFlightDiagnostic error() {
    const bool has_place = !is_result && !function.isExternal();
    return mlir::emitError(has_place ? function.getArgument(index).getLoc() : function.getLoc())
           << (is_result ? "result " : "argument ") << index << " of @" << function.getName() << ": ";
  }
};

// Checks the arguments of one function, or its results.
class ParameterList {
 public:
  LogicalResult verify(Parameter parameter) {
    for (const mlir::NamedAttribute attribute : parameter.attributes) {
      if (failed(verify_attribute(parameter, attribute))) return failure();
    }
    if (!parameter.function.isPublic()) return success();
    if (parameter.is_result && !mlir::isa<mlir::TensorType, SparseType>(parameter.type)) {
      return parameter.error() << "it must be a tensor or a sparse matrix, not " << parameter.type;
    }
    if (!plan_type_of(parameter.type)) {
      return parameter.error() << type_fault(parameter.type);
    }
    return success();
  }

 private:
  LogicalResult verify_attribute(Parameter& parameter, mlir::NamedAttribute attribute) {
    if (attribute.getName() == kNameAttribute) return verify_name(parameter, attribute.getValue());
    if (attribute.getName() == kAliasAttribute && parameter.is_result) {
      return verify_alias(parameter, attribute.getValue());
    }
    return parameter.error() << "unknown attribute '" << attribute.getName().getValue() << "'; it takes "
                             << (parameter.is_result ? "kc.name, kc.alias" : "kc.name");
  }

  LogicalResult verify_name(Parameter& parameter, mlir::Attribute name) {
    if (!mlir::isa<mlir::StringAttr>(name) || !is_name(string_of(name))) {
      return parameter.error() << "kc.name must be a string of one or more printable characters, not " << name;
    }
    if (!names_.insert(string_of(name)).second) return parameter.error() << "the name " << name << " is used twice";
    return success();
  }

  LogicalResult verify_alias(Parameter& result, mlir::Attribute alias) {
    if (!result.function.isPublic()) return result.error() << "kc.alias applies only to a public function";
    if (mlir::isa<SparseType>(result.type)) return result.error() << "kc.alias applies only to a tensor";
    const llvm::ArrayRef<mlir::Type> arguments = result.function.getArgumentTypes();
    if (!is_count(alias, 0, std::ssize(arguments) - 1)) {
      return result.error() << "kc.alias must be the number of one of the " << arguments.size()
                            << " arguments, counting from 0, not " << alias;
    }
    const int64_t index = count_of(alias);
    const mlir::Type argument = arguments[index];
    if (failed(mlir::verifyCompatibleShape(argument, result.type)) ||
        mlir::getElementTypeOrSelf(argument) != mlir::getElementTypeOrSelf(result.type)) {
      return result.error() << result.type << " can't be written over argument " << index << ", which is "
                            << argument;
    }
    if (!aliased_.insert(index).second)
      return result.error() << "another result is written over argument " << index;
    return success();
  }

  llvm::StringSet<> names_;
  llvm::DenseSet<int64_t> aliased_;
};

// MLIR lets any op carry any attribute. One that the op doesn't know would look as if it applied, and do
// nothing. Another tool's marks on a module are harmless.
LogicalResult reject_stray_attributes(mlir::Operation* op) {
  const bool is_module = mlir::isa<mlir::ModuleOp>(op);
  for (const mlir::NamedAttribute attribute : op->getDiscardableAttrs()) {
    if (is_mark(attribute)) continue;
    const llvm::StringRef name = attribute.getName().getValue();
    if (!is_module || name.starts_with("kc.")) return error_at(op) << "unknown attribute '" << name << "'";
  }
  return success();
}

LogicalResult verify_function(FuncOp function) {
  if (!is_name(function.getName())) return function.emitError("a function's name must be printable text");
  if (!function.isExternal() && !function.getBody().hasOneBlock()) {
    return function.emitError("@") << function.getName() << " must be one block";
  }
  for (const bool is_result : {false, true}) {
    ParameterList list;
    const auto types = is_result ? function.getResultTypes() : function.getArgumentTypes();
    for (unsigned i = 0; i < types.size(); ++i) {
      const auto attributes = is_result ? mlir::function_interface_impl::getResultAttrs(function, i)
                                        : mlir::function_interface_impl::getArgAttrs(function, i);
      if (failed(list.verify({function, is_result, i, types[i], attributes}))) return failure();
    }
  }
  return success();
}

}  // namespace

std::optional<plan::Type> plan_type_of(mlir::Type type) {
  if (type.isIndex()) return plan::Type{KC_OPERAND_SCALAR, KC_ELEMENT_I64, 0};
  if (const auto element = known_element(type)) return plan::Type{KC_OPERAND_SCALAR, *element, 0};
  const auto sparse = mlir::dyn_cast<SparseType>(type);
  const auto tensor = sparse ? sparse.getDense() : mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || tensor.getRank() > KC_PLUGIN_MAX_RANK) return std::nullopt;
  const auto element = known_element(tensor.getElementType());
  if (!element) return std::nullopt;
  return plan::Type{sparse ? KC_OPERAND_SPARSE : KC_OPERAND_TENSOR, *element,
                    static_cast<int32_t>(tensor.getRank())};
}

std::string type_fault(mlir::Type type) {
  std::string fault;
  llvm::raw_string_ostream(fault) << '\'' << type << "' is not a number, or a plain tensor of rank 0 to "
                                  << KC_PLUGIN_MAX_RANK << ", of " << element_names();
  return fault;
}

kc_element element_of(mlir::Value value) { return plan_type_of(value.getType()).value().element; }

LogicalResult verify_signatures(mlir::ModuleOp module) {
  const auto check = [](mlir::Operation* op) { return mlir::WalkResult(reject_stray_attributes(op)); };
  if (module->walk(check).wasInterrupted()) return failure();
  bool has_entry = false;
  for (mlir::Operation& op : module.getOps()) {
    auto function = mlir::dyn_cast<FuncOp>(op);
    if (!function) return error_at(&op) << "only functions may stand at a program's top level";
    if (failed(verify_function(function))) return failure();
    has_entry = has_entry || function.isPublic();
  }
  return has_entry ? success() : module.emitError("the program has no public function");
}

}  // namespace kernelc::ir
