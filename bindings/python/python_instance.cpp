#include "bindings/python/python_instance.hpp"

#include <pybind11/stl.h>

#include <chrono>
#include <cstring>
#include <optional>

#include "bindings/python/gil.hpp"

namespace kernelc::python {
namespace {

[[noreturn]] void refuse(const kc_parameter& parameter, bool is_result, const std::string& fault) {
  throw Error(KC_ERROR_INVALID_VALUE,
              std::string(is_result ? "result '" : "argument '") + parameter.name + "' " + fault);
}

// Libraries that lack the 8-bit floats keep them in unsigned bytes.
bool are_bits_of(DLDataType given, DLDataType declared) {
  return given.code == kDLUInt && given.bits == 8 && given.lanes == 1 &&
         (declared.code == KC_DL_F8E4M3FN || declared.code == KC_DL_F8E5M2 || declared.code == KC_DL_F8E8M0FNU);
}

// All that result shapes and the workspace can depend on.
std::vector<int64_t> signature_of(Instance::Values values) {
  std::vector<int64_t> signature;
  for (const kc_value& value : values) {
    const DLTensor& tensor = value.tensor;
    signature.push_back(tensor.ndim);
    signature.insert(signature.end(), tensor.shape, tensor.shape + tensor.ndim);
    if (tensor.strides != nullptr) signature.insert(signature.end(), tensor.strides, tensor.strides + tensor.ndim);
    if (value.kind == KC_VALUE_SCALAR && tensor.dtype.code != kDLFloat)
      std::memcpy(&signature.emplace_back(), static_cast<char*>(tensor.data) + tensor.byte_offset,
                  tensor.dtype.bits / 8);
    if (const kc_pattern* pattern = value.pattern; pattern != nullptr && pattern->column_indices.ndim == 1)
      signature.insert(signature.end(), {pattern->rows, pattern->columns, pattern->column_indices.shape[0]});
  }
  return signature;
}

// Lets go of the GIL, but has Python's signal handlers run during a long call, so that Ctrl-C ends it. Taking the
// GIL may mean waiting for another thread, so that is done seldom.
class SignalWatch {
 public:
  static int32_t should_stop(void* self) { return static_cast<SignalWatch*>(self)->has_raised() ? 1 : 0; }

 private:
  using Clock = std::chrono::steady_clock;

  bool has_raised() {
    constexpr std::chrono::milliseconds kPause(100);
    if (!last_look_) last_look_ = Clock::now();
    if (Clock::now() - *last_look_ < kPause) return false;
    last_look_.reset();
    return gil_.has_signal_raised();
  }

  ReleasedGil gil_;
  std::optional<Clock::time_point> last_look_;
};

}  // namespace

void PythonInstance::Values::clear() {
  values.clear();
  keepers.clear();
  patterns.clear();
  sizes.clear();
}

DLTensor PythonInstance::Values::add_tensor(py::handle value, const kc_parameter& parameter, bool is_result) {
  Borrowed borrowed;
  try {
    std::optional<Borrowed> viewed = numpy.view(value, sizes.emplace_back());
    borrowed = viewed ? std::move(*viewed) : borrow(value);
    if (!viewed) numpy.learn(value, borrowed.tensor.dtype);
  } catch (py::error_already_set& problem) {
    if (!problem.matches(PyExc_Exception)) throw;
    refuse(parameter, is_result, "can't be shared through DLPack: " + py::str(problem.value()).cast<std::string>());
  } catch (const py::buffer_error& problem) {
    refuse(parameter, is_result, std::string("can't be shared through DLPack: ") + problem.what());
  }
  if (is_result && borrowed.is_read_only) refuse(parameter, is_result, "would be written to a read-only array");
  keepers.push_back(std::move(borrowed.keeper));
  if (are_bits_of(borrowed.tensor.dtype, parameter.dtype)) borrowed.tensor.dtype = parameter.dtype;
  return borrowed.tensor;
}

void PythonInstance::Values::add(py::handle value, const kc_parameter& parameter, bool is_result) {
  const auto tensor = [&](py::handle part) { return add_tensor(part, parameter, is_result); };
  if (parameter.kind != KC_VALUE_SPARSE || is_result)
    return values.push_back({sizeof(kc_value), parameter.kind, nullptr, nullptr, tensor(value)});
  const auto [rows, columns, compressed, row_indices, column_indices, entries] =
      value.cast<std::tuple<int64_t, int64_t, bool, py::handle, py::handle, py::handle>>();
  patterns.push_back({sizeof(kc_pattern), compressed ? KC_SPARSE_CSR : KC_SPARSE_COO, rows, columns,
                      tensor(row_indices), tensor(column_indices)});
  values.push_back(entries.is_none() ? sparse_value(patterns.back())
                                     : sparse_value(patterns.back(), tensor(entries)));
}

class PythonInstance::Call {
 public:
  Call(PythonInstance& owner, const py::tuple& arguments, const py::tuple& results = py::tuple())
      : held_{owner.current_}, count_(arguments.size()) {
    if (count_ != owner.unbound_.size()) throw Error(KC_ERROR_INVALID_CALL, "the number of arguments is wrong");
    for (size_t i = 0; i < count_; ++i)
      held_.values.add(PyTuple_GET_ITEM(arguments.ptr(), i), *owner.unbound_[i], false);
    for (size_t i = 0; i < results.size(); ++i)
      held_.values.add(PyTuple_GET_ITEM(results.ptr(), i), owner.function_.result(i), true);
  }

  Instance::Values arguments() const { return std::span(held_.values.values).first(count_); }
  Instance::Values results() const { return std::span(held_.values.values).subspan(count_); }

 private:
  // It lets the arrays go even if the constructor fails.
  struct Held {
    Values& values;
    ~Held() { values.clear(); }
  };

  Held held_;
  size_t count_;
};

PythonInstance::PythonInstance(const Function& function, Device device)
    : function_(function), device_(std::move(device)), instance_(function) {
  for (size_t index = 0; index < function.argument_count(); ++index) unbound_.push_back(&function.argument(index));
}

void PythonInstance::bind(size_t index, py::handle value) {
  const kc_parameter& parameter = function_.argument(index);
  Values& held = bound_[index];
  held.add(value, parameter, false);
  held.values.back().name = parameter.name;
  instance_.bind(held.values.back());
  std::erase(unbound_, &parameter);
}

py::tuple PythonInstance::plan(const py::tuple& arguments, const py::tuple& shaped, bool with_workspace) {
  const Call call(*this, arguments);
  std::vector<int64_t> signature = signature_of(call.arguments());
  signature.push_back(with_workspace ? 1 : 0);
  for (const py::handle index : shaped) signature.push_back(index.cast<int64_t>());
  if (signature == planned_for_) return plan_;
  py::dict shapes;
  for (const py::handle index : shaped)
    shapes[index] = py::tuple(py::cast(instance_.result_shape(call.arguments(), index.cast<size_t>())));
  size_t workspace_bytes = 0;
  if (with_workspace) {
    const ReleasedGil released;
    workspace_bytes = instance_.workspace_size(call.arguments());
  }
  plan_ = py::make_tuple(shapes, workspace_bytes);
  planned_for_ = std::move(signature);
  return plan_;
}

void PythonInstance::prepare(const py::tuple& arguments, uintptr_t stream) {
  const Call call(*this, arguments);
  const ReleasedGil released;
  instance_.prepare(call.arguments(), reinterpret_cast<void*>(stream));
}

void PythonInstance::launch(const py::tuple& arguments, const py::tuple& results, uintptr_t stream,
                            py::handle workspace, size_t workspace_bytes, bool check) {
  const Call call(*this, arguments, results);
  const auto lent = workspace.is_none() ? std::nullopt : std::optional(borrow(workspace));
  auto* const queue = reinterpret_cast<void*>(stream);
  try {
    SignalWatch watch;
    instance_.launch(kc_call{sizeof(kc_call), call.arguments().data(), call.arguments().size(),
                             call.results().data(), call.results().size(), queue,
                             lent ? lent->tensor.data : nullptr, workspace_bytes, SignalWatch::should_stop,
                             &watch});
    if (check && !device_.is_capturing(queue)) instance_.check_status();
  } catch (const Error& error) {
    if (error.code() == KC_ERROR_STOPPED) throw py::error_already_set();
    throw;
  }
}

}  // namespace kernelc::python
