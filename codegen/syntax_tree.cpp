// Nothing here knows an op: each is written out from what the parser made of it.
#include "codegen/syntax_tree.hpp"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include "codegen/parsed_source.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::codegen {
namespace {

namespace json = llvm::json;

std::string printed(const auto& entity) {
  std::string text;
  llvm::raw_string_ostream(text) << entity;
  return text;
}

json::Value bytes_json(llvm::ArrayRef<char> bytes) {
  return json::Object{{"bytes", llvm::toHex(llvm::StringRef(bytes.data(), bytes.size()))}};
}

json::Value dense_json(mlir::DenseElementsAttr dense) {
  if (!dense.getElementType().isInteger(1)) return bytes_json(dense.getRawData());
  // MLIR packs predicates into bits, and kernelc gives each a byte.
  const auto values = dense.getValues<bool>();
  return bytes_json(std::vector<char>(values.begin(), dense.isSplat() ? std::next(values.begin()) : values.end()));
}

json::Value attribute_json(mlir::Attribute attribute) {
  if (mlir::isa<mlir::UnitAttr>(attribute)) return true;
  if (const auto flag = mlir::dyn_cast<mlir::BoolAttr>(attribute)) return flag.getValue();
  if (const auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute))
    return integer.getValue().getBitWidth() < 64 && integer.getType().isUnsignedInteger()
               ? static_cast<int64_t>(integer.getUInt())
               : integer.getValue().sextOrTrunc(64).getSExtValue();
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(attribute))
    return json::Object{{"real", fmt::to_string(real.getValueAsDouble())}};
  if (const auto text = mlir::dyn_cast<mlir::StringAttr>(attribute)) return as_utf8(text.getValue());
  if (const auto symbol = mlir::dyn_cast<mlir::FlatSymbolRefAttr>(attribute))
    return attribute_json(symbol.getAttr());
  if (const auto list = mlir::dyn_cast<mlir::ArrayAttr>(attribute))
    return json::Array(llvm::map_range(list, attribute_json));
  if (const auto list = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute)) return json::Array(list.asArrayRef());
  if (const auto dense = mlir::dyn_cast<mlir::DenseElementsAttr>(attribute)) return dense_json(dense);
  if (auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(attribute))
    return bytes_json(resource.getData());
  return printed(attribute);
}

class TreeWriter {
 public:
  json::Object block(mlir::Block& block) {
    json::Object written{{"arguments", define(block.getArguments())}};
    json::Array ops;
    for (mlir::Operation& each : block.without_terminator()) ops.push_back(op(each));
    written["ops"] = std::move(ops);
    written["yields"] = ids_of(block.back().getOperands());
    return written;
  }

 private:
  json::Object op(mlir::Operation& op) {
    json::Object attributes;
    for (const mlir::NamedAttribute each : op.getAttrDictionary())
      attributes[as_utf8(each.getName())] = attribute_json(each.getValue());
    json::Array regions;
    for (mlir::Region& region : op.getRegions()) {
      if (!region.empty()) regions.push_back(block(region.front()));
    }
    return json::Object{{"op", op.getName().getStringRef().str()}, {"attributes", std::move(attributes)},
                        {"inputs", ids_of(op.getOperands())},      {"results", define(op.getResults())},
                        {"regions", std::move(regions)},           {"location", as_utf8(ir::short_place_of(&op))}};
  }

  json::Array define(mlir::ValueRange values) {
    json::Array defined;
    for (const mlir::Value value : values) {
      const int64_t id = ids_.try_emplace(value, ids_.size()).first->second;
      defined.push_back(json::Object{{"id", id}, {"type", printed(value.getType())}});
    }
    return defined;
  }

  json::Array ids_of(mlir::ValueRange values) const {
    return json::Array(llvm::map_range(values, [&](mlir::Value value) { return ids_.at(value); }));
  }

  llvm::DenseMap<mlir::Value, int64_t> ids_;
};

}  // namespace

std::string syntax_tree(std::string_view text, std::string_view name) {
  const ParsedSource source(text, name);
  json::Object functions;
  for (mlir::func::FuncOp function : source.module().getOps<mlir::func::FuncOp>()) {
    if (!function.isExternal()) functions[as_utf8(function.getName())] = TreeWriter().block(function.front());
  }
  return printed(json::Value(std::move(functions)));
}

}  // namespace kernelc::codegen
