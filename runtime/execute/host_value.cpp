#include "runtime/execute/host_value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <kernelc/elements.hpp>
#include "runtime/api/sized_struct.hpp"
#include "runtime/api/types.hpp"
#include "runtime/memory/layout.hpp"
#include "runtime/sparse/pattern.hpp"

namespace kernelc::runtime {
namespace {

constexpr int kPinnedHostMemory = 3;
constexpr int kManagedMemory = 13;

bool can_reach(DLDevice device, DLDevice memory) {
  const int type = memory.device_type;
  if (device.device_type == kDLCPU) return type == kDLCPU || type == kPinnedHostMemory || type == kManagedMemory;
  if (device.device_type == kDLCUDA && type == kManagedMemory) return true;
  return memory.device_type == device.device_type && memory.device_id == device.device_id;
}

std::string place_text(DLDevice place) {
  if (place.device_type == kDLCPU) return "host memory";
  if (place.device_type == kDLCUDA) return fmt::format("CUDA device {}", place.device_id);
  return fmt::format("device {} of DLPack type {}", place.device_id, static_cast<int>(place.device_type));
}

bool fits(int64_t size, int64_t declared) { return declared == plan::kDynamic || size == declared; }

std::span<const int64_t> host_shape_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) throw std::runtime_error("has no shape");
  const std::span<const int64_t> shape(tensor.shape, tensor.ndim);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    throw std::runtime_error("has a negative size");
  return shape;
}

void read_data(const DLTensor& tensor, DLDevice wanted, kc_operand& operand) {
  if (is_empty(operand)) return;
  if (!can_reach(wanted, tensor.device)) {
    throw std::runtime_error(
        fmt::format("is in {}, but must be in {}", place_text(tensor.device), place_text(wanted)));
  }
  if (tensor.data == nullptr) throw std::runtime_error("has no data");
  operand.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const int bytes = element_alignment(operand.element);
  if (reinterpret_cast<uintptr_t>(operand.data) % bytes != 0) {
    throw std::runtime_error(fmt::format("is not aligned to {} bytes", bytes));
  }
}

class Reader {
 public:
  Reader(const Function& function, const plan::Parameter& parameter, Use use)
      : function_(function), parameter_(parameter), type_(declared_type(function.body(), parameter)), use_(use) {}

  void read(const kc_value& value, Given& given) const {
    if (value.kind != value_kind_of(type_.kind))
      throw std::runtime_error("has the wrong kind for " + declaration());
    if (type_.kind == KC_OPERAND_SPARSE) return read_sparse(value, given);
    const std::span<const int64_t> shape = host_shape_of(value.tensor);
    if (!std::ranges::equal(shape, parameter_.shape, fits)) refuse(shape_text(shape));
    if (!is_type(value.tensor.dtype, type_.element)) refuse(type_text(value.tensor.dtype));
    if (type_.kind == KC_OPERAND_SCALAR) return read_scalar(value.tensor, given);
    given.operand = tensor(value.tensor, type_.element);
  }

 private:
  std::string declaration() const { return type_text(function_.body(), parameter_); }

  [[noreturn]] void refuse(const std::string& given) const {
    throw std::runtime_error(fmt::format("is {}, but the function declares {}", given, declaration()));
  }

  // Its rank and type have been checked.
  kc_operand tensor(const DLTensor& given, kc_element element) const {
    kc_operand operand{sizeof operand, KC_OPERAND_TENSOR, element, given.ndim};
    std::ranges::copy(host_shape_of(given), operand.shape);
    make_row_major(operand);
    if (given.strides != nullptr) std::copy_n(given.strides, given.ndim, operand.strides);
    if (!has_sane_strides(operand)) throw std::runtime_error("has strides that reach past any memory");
    if (use_ == Use::kData) read_data(given, function_.device().location(), operand);
    return operand;
  }

  // Sizes may depend on a scalar, so it is read whenever it is there.
  void read_scalar(const DLTensor& value, Given& given) const {
    constexpr DLDevice kHost{kDLCPU, 0};
    given.operand = {sizeof(kc_operand), KC_OPERAND_SCALAR, type_.element};
    if (use_ == Use::kShapes && (value.data == nullptr || !can_reach(kHost, value.device))) return;
    read_data(value, kHost, given.operand);
    std::memcpy(given.scalar.data(), given.operand.data, element_bytes(type_.element));
  }

  void read_sparse(const kc_value& value, Given& given) const {
    if (parameter_.pattern) {
      given.operand = values(value.tensor, plan::kDynamic);
      return;
    }
    if (value.pattern == nullptr) throw std::runtime_error("has no pattern");
    given.operand = read_pattern(read_sized(value.pattern, "kc_pattern"), std::bind_front(&Reader::tensor, this));
    const std::span<const int64_t> matrix = shape_of(given.operand).first(2);
    if (!std::ranges::equal(matrix, std::span(parameter_.shape).first(2), fits)) refuse(shape_text(matrix));
    if (parameter_.entries) given.entries = values(value.tensor, given.operand.shape[2]);
  }

  kc_operand values(const DLTensor& given, int64_t entries) const {
    const std::span<const int64_t> shape = host_shape_of(given);
    const int64_t wanted[] = {entries, parameter_.shape.back()};
    if (!std::ranges::equal(shape, std::span(wanted, type_.rank - 1), fits)) {
      throw std::runtime_error(fmt::format("has values that are {}, but as {} it needs {}", shape_text(shape),
                                           declaration(),
                                           shape_text({wanted, static_cast<size_t>(type_.rank - 1)})));
    }
    if (!is_type(given.dtype, type_.element)) refuse(type_text(given.dtype));
    return tensor(given, type_.element);
  }

  const Function& function_;
  const plan::Parameter& parameter_;
  plan::Type type_;
  Use use_;
};

}  // namespace

void read_host_value(const Function& function, const plan::Parameter& parameter, const kc_value& value, Use use,
                     Given& given) {
  Reader(function, parameter, use).read(value, given);
}

}  // namespace kernelc::runtime
