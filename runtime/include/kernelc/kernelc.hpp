// The embedding API for C++: owning handles and exceptions over kernelc.h, whose comments give the contracts.
#pragma once

#include <kernelc/kernelc.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kernelc {

class Error : public std::runtime_error {
 public:
  Error(kc_error_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  kc_error_code code() const { return code_; }

 private:
  kc_error_code code_;
};

inline void throw_if(kc_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<kc_error, decltype(&kc_error_free)> owned(error, kc_error_free);
  throw Error(kc_error_get_code(error), kc_error_message(error));
}

// Calls a C function whose last parameter receives an object, and owns that object.
template <class T, class Make, class... Arguments>
std::shared_ptr<T> make_handle(void (*free)(T*), Make make, Arguments... arguments) {
  T* made = nullptr;
  throw_if(make(arguments..., &made));
  return {made, free};
}

// Calls a C function whose last parameter receives bytes.
template <class Make, class... Arguments>
std::string make_string(Make make, Arguments... arguments) {
  const auto bytes = make_handle(kc_bytes_free, make, arguments...);
  return {kc_bytes_data(bytes.get()), kc_bytes_length(bytes.get())};
}

inline const char* null_if_empty(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

// Copies of a handle share one object.
template <class T>
class Handle {
 public:
  explicit Handle(std::shared_ptr<T> object) : object_(std::move(object)) {}
  T* get() const { return object_.get(); }

 private:
  std::shared_ptr<T> object_;
};

class Context : public Handle<kc_context> {
 public:
  explicit Context(const kc_context_options& options = {sizeof(kc_context_options)})
      : Handle(make_handle(kc_context_free, kc_context_create, &options)) {}

  std::string describe() const { return make_string(kc_context_describe, get()); }
  std::string setting(const std::string& key) const {
    const char* value = kc_context_setting(get(), key.c_str());
    if (value == nullptr) throw Error(KC_ERROR_INVALID_CALL, "there is no setting '" + key + "'");
    return value;
  }
  std::string describe_cache() const { return make_string(kc_cache_describe, get()); }
  void clear_cache() const { throw_if(kc_cache_clear(get())); }
};

class Device : public Handle<kc_device> {
 public:
  explicit Device(const Context& context, const std::string& backend = {}, int32_t threads = 0)
      : Device(context, kc_device_options{sizeof(kc_device_options), null_if_empty(backend), threads}) {}
  Device(const Context& context, const kc_device_options& options)
      : Handle(make_handle(kc_device_free, kc_device_open, context.get(), &options)) {}

  std::string name() const { return kc_device_name(get()); }
  std::string plugin() const { return kc_device_plugin(get()); }
  std::string architecture() const { return kc_device_architecture(get()); }
  DLDevice location() const { return kc_device_location(get()); }

  std::shared_ptr<void> allocate(size_t bytes) const {
    void* memory = nullptr;
    throw_if(kc_device_allocate(get(), bytes, &memory));
    return {memory, [device = *this](void* held) { kc_device_release(device.get(), held); }};
  }
  void upload(void* to, const void* from, size_t bytes, void* stream = nullptr) const {
    throw_if(kc_device_upload(get(), to, from, bytes, stream));
  }
  void download(void* to, const void* from, size_t bytes, void* stream = nullptr) const {
    throw_if(kc_device_download(get(), to, from, bytes, stream));
  }
  void synchronize(void* stream = nullptr) const { throw_if(kc_device_synchronize(get(), stream)); }
  bool is_capturing(void* stream) const {
    int32_t capturing = 0;
    throw_if(kc_device_is_capturing(get(), stream, &capturing));
    return capturing != 0;
  }
};

class Program : public Handle<kc_program> {
 public:
  using Handle::Handle;
  Program(const Context& context, std::string_view bundle, const std::string& name)
      : Handle(make_handle(kc_program_free, kc_program_load, context.get(), bundle.data(), bundle.size(),
                           name.c_str())) {}

  std::string save() const { return make_string(kc_program_save, get()); }
  std::string describe() const { return make_string(kc_program_describe, get()); }
  std::string text(const std::string& architecture, const std::string& what) const {
    return make_string(kc_program_text, get(), architecture.c_str(), what.c_str());
  }
};

class Function : public Handle<kc_function> {
 public:
  Function(const Program& program, const Device& device, const std::string& entry = {})
      : Handle(make_handle(kc_function_free, kc_function_load, program.get(), device.get(), null_if_empty(entry))) {
  }

  size_t argument_count() const { return kc_function_argument_count(get()); }
  size_t result_count() const { return kc_function_result_count(get()); }
  const kc_parameter& argument(size_t index) const { return present(kc_function_argument(get(), index)); }
  const kc_parameter& result(size_t index) const { return present(kc_function_result(get(), index)); }
  std::vector<kc_state> states() const {
    std::vector<kc_state> all;
    while (const kc_state* state = kc_function_state(get(), all.size())) all.push_back(*state);
    return all;
  }
  std::string describe() const { return make_string(kc_function_describe, get()); }

 private:
  static const kc_parameter& present(const kc_parameter* parameter) {
    if (parameter == nullptr) throw Error(KC_ERROR_INVALID_CALL, "the function has no parameter at that index");
    return *parameter;
  }
};

// The value borrows the tensor's data, shape and strides, and both strings.
inline kc_value tensor_value(const DLTensor& tensor, const char* name = nullptr, const char* origin = nullptr) {
  return {sizeof(kc_value), KC_VALUE_TENSOR, name, origin, tensor};
}

// It borrows the pattern too. A bare pattern needs no values.
inline kc_value sparse_value(const kc_pattern& pattern, const DLTensor& values = {nullptr, {kDLCPU, 0}},
                             const char* name = nullptr, const char* origin = nullptr) {
  return {sizeof(kc_value), KC_VALUE_SPARSE, name, origin, values, &pattern};
}

class Instance : public Handle<kc_instance> {
 public:
  using Values = std::span<const kc_value>;

  explicit Instance(const Function& function, uint64_t workspace_limit = 0)
      : Instance(function, kc_instance_options{sizeof(kc_instance_options), workspace_limit}) {}
  Instance(const Function& function, const kc_instance_options& options)
      : Handle(make_handle(kc_instance_free, kc_instance_create, function.get(), &options)), function_(function) {}

  void bind(const kc_value& argument) { throw_if(kc_instance_bind(get(), &argument)); }
  void unbind(const std::string& name) { throw_if(kc_instance_unbind(get(), name.c_str())); }

  std::vector<int64_t> result_shape(Values arguments, size_t result) {
    std::vector<int64_t> shape(KC_MAX_RANK);
    throw_if(kc_instance_result_shape(get(), arguments.data(), arguments.size(), result, shape.data()));
    const kc_parameter& parameter = function_.result(result);
    shape.resize(parameter.kind == KC_VALUE_SPARSE ? parameter.rank - 1 : parameter.rank);
    return shape;
  }
  size_t workspace_size(Values arguments) {
    size_t bytes = 0;
    throw_if(kc_instance_workspace_size(get(), arguments.data(), arguments.size(), &bytes));
    return bytes;
  }
  std::string preview(Values arguments) {
    return make_string(kc_instance_preview, get(), arguments.data(), arguments.size());
  }
  void prepare(Values arguments, void* stream = nullptr) {
    throw_if(kc_instance_prepare(get(), arguments.data(), arguments.size(), stream));
  }
  void compile(Values arguments, Values results) {
    const kc_call call{sizeof call, arguments.data(), arguments.size(), results.data(), results.size()};
    throw_if(kc_instance_compile(get(), &call));
  }

  void launch(Values arguments, Values results, void* stream = nullptr, void* workspace = nullptr,
              size_t workspace_bytes = 0) {
    launch(kc_call{sizeof(kc_call), arguments.data(), arguments.size(), results.data(), results.size(), stream,
                   workspace, workspace_bytes});
  }
  void launch(const kc_call& call) { throw_if(kc_instance_launch(get(), &call)); }
  std::string measure(Values arguments, Values results, int32_t repeat = 0, bool tune = false) {
    return measure(arguments, results, {sizeof(kc_measure_options), repeat, tune ? 1 : 0, nullptr, nullptr});
  }
  std::string measure(Values arguments, Values results, const kc_measure_options& options) {
    const kc_call call{sizeof call, arguments.data(), arguments.size(), results.data(), results.size()};
    return make_string(kc_instance_measure, get(), &call, &options);
  }
  void check_status() { throw_if(kc_instance_status(get())); }
  std::vector<float> read_state(const kc_state& state, void* stream = nullptr) {
    std::vector<float> values(state.length);
    throw_if(kc_instance_read_state(get(), state.name, values.data(), values.size(), stream));
    return values;
  }
  void write_state(const std::string& name, std::span<const float> values, void* stream = nullptr) {
    throw_if(kc_instance_write_state(get(), name.c_str(), values.data(), values.size(), stream));
  }
  std::string report() { return make_string(kc_instance_report, get()); }
  double progress() const { return kc_instance_progress(get()); }

 private:
  Function function_;
};

}  // namespace kernelc
