// Lets a plugin be written as three C++ classes. Exceptions become statuses at the boundary.
//
//     const kc_plugin* kc_plugin_entry() { return kernelc::plugin::table_for<MyBackend>(); }
#pragma once

#include <kernelc/plugin.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <kernelc/elements.hpp>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::plugin {

class Failure : public std::runtime_error {
 public:
  Failure(kc_plugin_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  kc_plugin_status status() const { return status_; }

 private:
  kc_plugin_status status_;
};

// A borrowed op. Asking for an attribute that is absent, or of another kind, throws. A reader starts by saying
// what it reads, so that anything else is refused:
//
//     op.require_operands(2, 3, 1);
//     op.require_only({"alpha", "beta", "kind"});
//     const size_t kind = op.choice("kind", {"sum", "max"});
class Op {
 public:
  explicit Op(const kc_op* op) : op_(op) {}

  std::string_view name() const { return op_->name; }
  std::span<const kc_operand_type* const> inputs() const { return {op_->inputs, op_->input_count}; }
  std::span<const kc_operand_type* const> outputs() const { return {op_->outputs, op_->output_count}; }
  std::span<const kc_attribute* const> attributes() const { return {op_->attributes, op_->attribute_count}; }

  bool has(std::string_view attribute) const { return find(attribute) != nullptr; }
  int64_t integer(std::string_view attribute) const { return get(attribute, KC_ATTRIBUTE_INTEGER).integer; }
  double real(std::string_view attribute) const { return get(attribute, KC_ATTRIBUTE_REAL).real; }
  std::string_view text(std::string_view attribute) const { return get(attribute, KC_ATTRIBUTE_TEXT).text; }
  std::span<const int64_t> integers(std::string_view attribute) const {
    const kc_attribute& found = get(attribute, KC_ATTRIBUTE_INTEGERS);
    return {found.integers, found.integer_count};
  }

  // The place of an enum attribute's value among those that the reader knows.
  size_t choice(std::string_view attribute, std::initializer_list<std::string_view> values) const {
    const auto* found = std::ranges::find(values, text(attribute));
    if (found == values.end())
      refuse("unknown value '" + std::string(text(attribute)) + "' of attribute '" + std::string(attribute) + "'");
    return static_cast<size_t>(found - values.begin());
  }

  void require_only(std::initializer_list<std::string_view> known_attributes) const {
    for (const kc_attribute* attribute : attributes()) {
      if (std::ranges::count(known_attributes, std::string_view(attribute->name)) == 0)
        refuse("unknown attribute '" + std::string(attribute->name) + "'");
    }
  }

  void require_operands(size_t fewest_inputs, size_t most_inputs, size_t output_count) const {
    if (inputs().size() >= fewest_inputs && inputs().size() <= most_inputs && outputs().size() == output_count)
      return;
    refuse("it can't have " + std::to_string(inputs().size()) + " inputs and " + std::to_string(outputs().size()) +
           " outputs");
  }

  // table_for calls this on every op before the backend sees it.
  void require_known_types(uint32_t opset) const {
    for (const auto types : {inputs(), outputs()}) {
      for (const kc_operand_type* type : types) {
        if (!is_known_element(type->element) || element_info(type->element).since > opset)
          refuse("unknown element type " + std::to_string(type->element));
      }
    }
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Failure(KC_PLUGIN_UNSUPPORTED, std::string(name()) + ": " + reason);
  }

 private:
  const kc_attribute* find(std::string_view attribute) const {
    for (const kc_attribute* candidate : attributes()) {
      if (candidate->name == attribute) return candidate;
    }
    return nullptr;
  }

  const kc_attribute& get(std::string_view attribute, kc_attribute_kind kind) const {
    const kc_attribute* found = find(attribute);
    if (found == nullptr || found->kind != kind)
      refuse("attribute '" + std::string(attribute) + "' is missing or of the wrong kind");
    return *found;
  }

  const kc_op* op_;
};

inline std::vector<Op> ops_of(const kc_op* const* ops, size_t count) { return {ops, ops + count}; }

// The host's log and cache.
class Host {
 public:
  explicit Host(const kc_host* host) : host_(host) {}

  void log(kc_plugin_log_level level, const std::string& message) const {
    host_->log(host_->self, level, message.c_str());
  }

  std::optional<std::string> cache_get(std::string_view key) const {
    std::optional<std::string> value;
    const kc_bytes_sink keep = [](void* user, const void* bytes, size_t length) {
      static_cast<std::optional<std::string>*>(user)->emplace(static_cast<const char*>(bytes), length);
    };
    host_->cache_get(host_->self, key.data(), key.size(), keep, &value);
    return value;
  }

  void cache_put(std::string_view key, std::string_view value) const {
    host_->cache_put(host_->self, key.data(), key.size(), value.data(), value.size());
  }

  // Only a host that asks for compiling on demand is sure to have this.
  class NoForks {
   public:
    explicit NoForks(const Host& host) : host_(host.host_) { host_->hold_off_forks(host_->self); }
    ~NoForks() { host_->allow_forks(host_->self); }
    NoForks(const NoForks&) = delete;
    NoForks& operator=(const NoForks&) = delete;

   private:
    const kc_host* host_;
  };

 private:
  const kc_host* host_;
};

inline std::optional<Host> on_demand_host(const kc_load_request& request) {
  if (request.size <= offsetof(kc_load_request, on_demand_host) || request.on_demand_host == nullptr)
    return std::nullopt;
  return Host(request.on_demand_host);
}

struct File {
  std::string name;
  std::string bytes;
};

struct DeviceInfo {
  int32_t ordinal = 0;
  std::string name;
  std::vector<std::string> architectures;
  int32_t dlpack_device_type = 0;
  uint64_t memory_bytes = 0;
};

struct Variant {
  int32_t id = 0;
  std::string name;
  std::string reason;
};

// What is empty here is NULL in kc_dependency.
struct Dependency {
  std::string name;
  std::string path;
  std::string version;
  std::string problem;
};

// These classes mirror kc_plugin, whose comments give each function's contract.
class Module {
 public:
  virtual ~Module() = default;
  virtual size_t opaque_size(size_t op, size_t output, const kc_operand& operand) const = 0;
  virtual size_t scratch_size(const kc_launch& launch) const = 0;
  virtual void launch(const kc_launch& launch, kc_launch_record& record) const = 0;
  virtual std::vector<Variant> list_variants(const kc_launch& /*launch*/) const { return {}; }
  // The two forms of compile_on_demand, if the backend's kCompilesOnDemand is true.
  virtual void compile_for(std::span<const kc_launch* const> /*launches*/) const {}
  virtual void compile_all() const {}
};

class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay(void* stream) = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual uint64_t available_memory() = 0;
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  virtual void copy(void* to, const void* from, size_t bytes, kc_copy_direction direction, void* stream) = 0;
  virtual void zero(void* memory, size_t bytes, void* stream) = 0;
  virtual void synchronize(void* stream) = 0;
  virtual std::unique_ptr<Module> load(const kc_load_request& request) = 0;
};

// What open_device gives, if the backend's kRecords is true.
class RecordingDevice : public Device {
 public:
  virtual std::unique_ptr<Recording> create_recording() = 0;
  virtual bool is_captured(void* stream) = 0;
};

inline Recording* recording_of(const kc_launch& launch) {
  return launch.size > offsetof(kc_launch, recording) ? reinterpret_cast<Recording*>(launch.recording) : nullptr;
}

class Backend {
 public:
  static constexpr bool kRecords = false;
  static constexpr bool kCompilesOnDemand = false;
  // kc_plugin::opset. A backend that was written for a later one gives its own.
  static constexpr uint32_t kOpset = 0;

  virtual ~Backend() = default;
  virtual const kc_target_traits& describe_target(std::string_view architecture) const = 0;
  // Throws the reason if the op can't be run.
  virtual void require_support(std::string_view architecture, const Op& op) const = 0;
  virtual std::vector<File> compile(const Host& host, std::string_view architecture,
                                    std::span<const Op> ops) const = 0;
  virtual std::vector<DeviceInfo> list_devices(const kc_device_request& request) const = 0;
  virtual std::unique_ptr<Device> open_device(const kc_device_request& request) const = 0;
  virtual std::vector<Dependency> list_dependencies() const { return {}; }
};

namespace detail {

template <class Work>
kc_plugin_status guarded(kc_message* why, const Work& work) noexcept {
  const auto fail = [why](kc_plugin_status status, const char* text) {
    std::snprintf(why->text, sizeof why->text, "%s", text);
    return status;
  };
  try {
    work();
    return KC_PLUGIN_OK;
  } catch (const Failure& failure) {
    return fail(failure.status(), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(KC_PLUGIN_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& other) {
    return fail(KC_PLUGIN_FAILED, other.what());
  }
}

inline Device& from(kc_plugin_device* device) { return *reinterpret_cast<Device*>(device); }
inline Module& from(kc_plugin_module* module) { return *reinterpret_cast<Module*>(module); }

template <class ConcreteBackend>
const Backend& backend() {
  static const ConcreteBackend instance;
  return instance;
}

inline void require_known_types(const kc_op* const* ops, size_t count, uint32_t opset) {
  for (const kc_op* op : std::span(ops, count)) Op(op).require_known_types(opset);
}

inline void emit_files(const kc_compile_request& request, const std::vector<File>& files) {
  for (const File& file : files) {
    const kc_file view{sizeof view, file.name.c_str(), file.bytes.data(), file.bytes.size()};
    request.emit(request.user, &view);
  }
}

inline void visit_devices(const std::vector<DeviceInfo>& devices, kc_device_visitor visit, void* user) {
  for (const DeviceInfo& device : devices) {
    std::vector<const char*> names;
    names.reserve(device.architectures.size());
    for (const std::string& architecture : device.architectures) names.push_back(architecture.c_str());
    const kc_device_info view{sizeof view,        device.ordinal, device.name.c_str(),
                              names.data(),       names.size(),   device.dlpack_device_type,
                              device.memory_bytes};
    visit(user, &view);
  }
}

inline void visit_variants(const std::vector<Variant>& variants, kc_variant_visitor visit, void* user) {
  for (const Variant& variant : variants) {
    const kc_variant view{sizeof view, variant.id, variant.name.c_str(), variant.reason.c_str()};
    visit(user, &view);
  }
}

inline void visit_dependencies(const std::vector<Dependency>& dependencies, kc_dependency_visitor visit,
                               void* user) {
  const auto or_null = [](const std::string& text) { return text.empty() ? nullptr : text.c_str(); };
  for (const Dependency& dependency : dependencies) {
    const kc_dependency view{sizeof view, dependency.name.c_str(), or_null(dependency.path),
                             or_null(dependency.version), or_null(dependency.problem)};
    visit(user, &view);
  }
}

inline kc_plugin_status compile_on_demand(kc_plugin_module* module, const kc_launch* const* launches, size_t count,
                                          kc_message* why) {
  return guarded(
      why, [&] { launches == nullptr ? from(module).compile_all() : from(module).compile_for({launches, count}); });
}

inline kc_plugin with_recordings(kc_plugin table) {
  table.create_recording = [](kc_plugin_device* device, kc_plugin_recording** recording, kc_message* why) {
    auto& recorder = static_cast<RecordingDevice&>(from(device));
    return guarded(
        why, [&] { *recording = reinterpret_cast<kc_plugin_recording*>(recorder.create_recording().release()); });
  };
  table.replay = [](kc_plugin_recording* recording, void* stream, kc_message* why) {
    return guarded(why, [&] { reinterpret_cast<Recording*>(recording)->replay(stream); });
  };
  table.free_recording = [](kc_plugin_recording* recording) { delete reinterpret_cast<Recording*>(recording); };
  table.is_captured = [](kc_plugin_device* device, void* stream, int32_t* captured, kc_message* why) {
    return guarded(why,
                   [&] { *captured = static_cast<RecordingDevice&>(from(device)).is_captured(stream) ? 1 : 0; });
  };
  return table;
}

}  // namespace detail

template <class ConcreteBackend>
const kc_plugin* table_for() {
  using detail::from;
  using detail::guarded;
  static constexpr auto backend = detail::backend<ConcreteBackend>;
  static const kc_plugin table{
      .size = sizeof(kc_plugin),
      .abi_major = KC_PLUGIN_ABI_MAJOR,
      .abi_minor = KC_PLUGIN_ABI_MINOR,
      .describe_target =
          [](const char* architecture, const kc_target_traits** traits, kc_message* why) {
            return guarded(why, [&] { *traits = &backend().describe_target(architecture); });
          },
      .supports =
          [](const char* architecture, const kc_op* op, kc_message* why) {
            return guarded(why, [&] {
              Op(op).require_known_types(ConcreteBackend::kOpset);
              backend().require_support(architecture, Op(op));
            });
          },
      .compile =
          [](const kc_compile_request* request, kc_message* why) {
            return guarded(why, [&] {
              detail::require_known_types(request->ops, request->op_count, ConcreteBackend::kOpset);
              const std::vector<Op> ops = ops_of(request->ops, request->op_count);
              detail::emit_files(*request, backend().compile(Host(request->host), request->architecture, ops));
            });
          },
      .list_devices =
          [](const kc_device_request* request, kc_device_visitor visit, void* user, kc_message* why) {
            return guarded(why, [&] { detail::visit_devices(backend().list_devices(*request), visit, user); });
          },
      .open_device =
          [](const kc_device_request* request, kc_plugin_device** device, kc_message* why) {
            return guarded(why, [&] {
              *device = reinterpret_cast<kc_plugin_device*>(backend().open_device(*request).release());
            });
          },
      .close_device = [](kc_plugin_device* device) { delete &from(device); },
      .available_memory =
          [](kc_plugin_device* device, uint64_t* bytes, kc_message* why) {
            return guarded(why, [&] { *bytes = from(device).available_memory(); });
          },
      .allocate = [](kc_plugin_device* device, size_t bytes, void** memory,
                     kc_message* why) { return guarded(why, [&] { *memory = from(device).allocate(bytes); }); },
      .release = [](kc_plugin_device* device, void* memory) { from(device).release(memory); },
      .copy =
          [](kc_plugin_device* device, void* to, const void* source, size_t bytes, kc_copy_direction direction,
             void* stream, kc_message* why) {
            return guarded(why, [&] { from(device).copy(to, source, bytes, direction, stream); });
          },
      .zero = [](kc_plugin_device* device, void* memory, size_t bytes, void* stream,
                 kc_message* why) { return guarded(why, [&] { from(device).zero(memory, bytes, stream); }); },
      .synchronize = [](kc_plugin_device* device, void* stream,
                        kc_message* why) { return guarded(why, [&] { from(device).synchronize(stream); }); },
      .load =
          [](kc_plugin_device* device, const kc_load_request* request, kc_plugin_module** module, kc_message* why) {
            return guarded(why, [&] {
              detail::require_known_types(request->ops, request->op_count, ConcreteBackend::kOpset);
              *module = reinterpret_cast<kc_plugin_module*>(from(device).load(*request).release());
            });
          },
      .unload = [](kc_plugin_module* module) { delete &from(module); },
      .opaque_size =
          [](kc_plugin_module* module, size_t op, size_t output, const kc_operand* operand, size_t* bytes,
             kc_message* why) {
            return guarded(why, [&] { *bytes = from(module).opaque_size(op, output, *operand); });
          },
      .scratch_size =
          [](kc_plugin_module* module, const kc_launch* launch, size_t* bytes, kc_message* why) {
            return guarded(why, [&] { *bytes = from(module).scratch_size(*launch); });
          },
      .launch = [](kc_plugin_module* module, const kc_launch* launch, kc_launch_record* record,
                   kc_message* why) { return guarded(why, [&] { from(module).launch(*launch, *record); }); },
      .list_variants =
          [](kc_plugin_module* module, const kc_launch* launch, kc_variant_visitor visit, void* user,
             kc_message* why) {
            return guarded(why, [&] { detail::visit_variants(from(module).list_variants(*launch), visit, user); });
          },
      .list_dependencies =
          [](kc_dependency_visitor visit, void* user, kc_message* why) {
            return guarded(why, [&] { detail::visit_dependencies(backend().list_dependencies(), visit, user); });
          },
      .opset = ConcreteBackend::kOpset,
      .compile_on_demand = ConcreteBackend::kCompilesOnDemand ? detail::compile_on_demand : nullptr,
  };
  if constexpr (ConcreteBackend::kRecords) {
    static const kc_plugin recording_table = detail::with_recordings(table);
    return &recording_table;
  }
  return &table;
}

}  // namespace kernelc::plugin
