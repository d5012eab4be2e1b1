#include "ir/dialect/constants.hpp"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include "ir/dialect/complex.hpp"

namespace kernelc::ir {
namespace {

using mlir::DenseElementsAttr;
using mlir::arith::ConstantOp;

int64_t bits_of_number(mlir::Attribute number) {
  const auto real = mlir::dyn_cast<mlir::FloatAttr>(number);
  const llvm::APInt bits =
      real ? real.getValue().bitcastToAPInt() : mlir::cast<mlir::IntegerAttr>(number).getValue();
  return static_cast<int64_t>(bits.getLimitedValue());
}

void add_bits(mlir::Attribute number, std::vector<int64_t>& bits) {
  if (const auto parts = mlir::dyn_cast<mlir::ArrayAttr>(number)) {
    for (const mlir::Attribute part : parts) bits.push_back(bits_of_number(part));
  } else {
    bits.push_back(bits_of_number(number));
  }
}

bool is_blob(DenseElementsAttr dense) { return dense && !dense.isSplat() && dense.size() > kMostListedElements; }

// MLIR packs eight i1 elements into a byte, and a tensor has a byte for each.
std::string bytes_of(DenseElementsAttr dense) {
  if (!dense.getElementType().isInteger(1)) return {dense.getRawData().data(), dense.getRawData().size()};
  std::string bytes;
  for (const bool element : dense.getValues<bool>()) bytes.push_back(element ? '\1' : '\0');
  return bytes;
}

// A hash of the bytes, so that equal constants share a blob.
std::string name_of(const std::string& bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

mlir::LogicalResult read_resource(ConstantOp op, mlir::DenseResourceElementsAttr resource) {
  const llvm::StringRef key = resource.getRawHandle().getKey();
  const mlir::AsmResourceBlob* blob = resource.getRawHandle().getBlob();
  if (blob == nullptr) return error_at(op) << "the file's dialect_resources have no data for " << key;
  const mlir::ShapedType type = resource.getType();
  const llvm::ArrayRef<char> bytes = blob->getData();
  uint64_t needed = llvm::divideCeil(part_type(type.getElementType()).getIntOrFloatBitWidth(), 8);
  if (is_complex(type)) needed *= 2;
  for (const int64_t size : type.getShape()) needed = llvm::SaturatingMultiply<uint64_t>(needed, size);
  if (bytes.size() != needed)
    return error_at(op) << "resource " << key << " has " << bytes.size() << " bytes, but " << type << " has "
                        << needed;
  if (type.getElementType().isInteger(1)) {
    const llvm::SmallVector<bool> elements(bytes.begin(), bytes.end());
    op.setValueAttr(DenseElementsAttr::get(type, llvm::ArrayRef(elements)));
  } else {
    op.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, bytes));
  }
  return mlir::success();
}

mlir::LogicalResult read_constant(ConstantOp op) {
  const mlir::Attribute value = op.getValue();
  if (mlir::isa<mlir::FloatAttr, mlir::IntegerAttr>(value)) return mlir::success();
  if (!mlir::isa<mlir::DenseIntOrFPElementsAttr, mlir::DenseResourceElementsAttr>(value) ||
      !part_type(element_type(op.getType())).isIntOrFloat()) {
    return error_at(op) << "its value must be a number, or dense<...> or dense_resource<...> of integers or floats";
  }
  const auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(value);
  return resource ? read_resource(op, resource) : mlir::success();
}

}  // namespace

mlir::LogicalResult read_constants(mlir::Operation* module) {
  return mlir::failure(
      module->walk([](ConstantOp op) { return mlir::WalkResult(read_constant(op)); }).wasInterrupted());
}

plan::Bits bits_of(mlir::Attribute value) {
  const auto dense = mlir::dyn_cast<DenseElementsAttr>(value);
  if (is_blob(dense)) return name_of(bytes_of(dense));
  std::vector<int64_t> bits;
  if (!dense || dense.isSplat()) {
    add_bits(dense ? dense.getSplatValue<mlir::Attribute>() : value, bits);
  } else {
    for (const mlir::Attribute number : dense.getValues<mlir::Attribute>()) add_bits(number, bits);
  }
  return bits;
}

void add_blobs(mlir::Operation* op, plan::Blobs& blobs) {
  op->walk([&](ConstantOp constant) {
    const auto dense = mlir::dyn_cast<DenseElementsAttr>(constant.getValue());
    if (!is_blob(dense)) return;
    auto bytes = std::make_shared<const std::string>(bytes_of(dense));
    blobs.try_emplace(name_of(*bytes), bytes);
  });
}

}  // namespace kernelc::ir
