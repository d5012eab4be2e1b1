#include "runtime/execute/device.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "plan/plan.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

kc_device_request request_for(const Context& context, const std::string& simulator) {
  return {.size = sizeof(kc_device_request), .host = context.host(), .simulator = null_if_empty(simulator)};
}

// The devices of several plugins, best first, and why the plugins that gave none didn't.
struct Survey {
  std::vector<DeviceInfo> devices;
  std::set<std::string> reasons;
};

template <class Filter>
Survey survey(const Context& context, const Filter& wanted) {
  Survey found;
  for (const plugins::Plugin& plugin : context.registry().plugins()) {
    if (!plugin.rejection().empty() || !wanted(plugin.manifest())) continue;
    try {
      std::ranges::move(list_devices(context, plugin), std::back_inserter(found.devices));
    } catch (const Error& error) {
      // Having no driver is ordinary. A plugin or a driver that is there and broken is not.
      const bool ordinary = error.code() == KC_ERROR_UNAVAILABLE;
      if (found.reasons.insert(error.what()).second) {
        context.log().write(ordinary ? KC_LOG_INFO : KC_LOG_WARNING,
                            fmt::format("backend {} has no device: {}", plugin.manifest().backend, error.what()));
      }
    }
  }
  std::ranges::stable_sort(found.devices, {}, [](const DeviceInfo& device) {
    return std::pair(-device.plugin->manifest().priority, device.ordinal);
  });
  return found;
}

DeviceInfo choose_simulated(const Context& context, const std::string& architecture) {
  const plugins::Plugin& plugin = context.plugin_for(architecture);
  const std::string simulator = simulator_path();
  if (simulator.empty())
    fail(KC_ERROR_UNAVAILABLE, "the simulator is not installed: building it needs the CUDA Toolkit");
  if (plugin.manifest().backend == "cuda") {
    for (DeviceInfo& device : list_devices(context, plugin, simulator)) {
      if (device.architectures.front() == architecture) return std::move(device);
    }
  }
  fail(KC_ERROR_INVALID_CALL, "the simulator has no {} device", architecture);
}

std::optional<int32_t> ordinal_in(const std::string& backend, size_t colon) {
  if (colon == std::string::npos) return std::nullopt;
  int32_t ordinal = -1;
  const char* end = backend.data() + backend.size();
  if (std::from_chars(backend.data() + colon + 1, end, ordinal).ptr != end || ordinal < 0) {
    fail(KC_ERROR_INVALID_CALL, "backend \"{}\": a device's number must follow the colon", backend);
  }
  return ordinal;
}

// The ranks on a machine are given the devices of the best backend round-robin.
DeviceInfo share_of_rank(std::vector<DeviceInfo> devices, int32_t local_rank) {
  const std::string best = devices.front().plugin->manifest().backend;
  std::erase_if(devices, [&](const DeviceInfo& device) { return device.plugin->manifest().backend != best; });
  return devices[local_rank % devices.size()];
}

void require_known(const Context& context, const std::string& family) {
  std::set<std::string> known{"auto"};
  for (const plugins::Plugin& plugin : context.registry().plugins()) {
    if (plugin.rejection().empty()) known.insert(plugin.manifest().backend);
  }
  if (known.contains(family)) return;
  fail(KC_ERROR_INVALID_CALL, "no plugin has the backend \"{}\"; there are {}{}", family, fmt::join(known, ", "),
       known.contains("cuda") ? " and sim:ARCH" : "");
}

}  // namespace

std::vector<DeviceInfo> list_devices(const Context& context, const plugins::Plugin& plugin,
                                     const std::string& simulator) {
  const kc_plugin* table = nullptr;
  try {
    table = &table_of(plugin);
  } catch (const Error& error) {
    throw Error(KC_ERROR_FAILED, error.what());
  }
  std::vector<DeviceInfo> devices;
  const kc_device_visitor keep = [](void* user, const kc_device_info* device) {
    if (device->architecture_count == 0) return;
    static_cast<std::vector<DeviceInfo>*>(user)->push_back(
        {.ordinal = device->ordinal,
         .name = device->name,
         .architectures = {device->architectures, device->architectures + device->architecture_count},
         .memory_type = static_cast<DLDeviceType>(device->dlpack_device_type),
         .memory_bytes = device->memory_bytes});
  };
  const kc_device_request request = request_for(context, simulator);
  call_plugin(table->list_devices, &request, keep, &devices);
  for (DeviceInfo& device : devices) {
    device.plugin = &plugin;
    device.simulator = simulator;
  }
  return devices;
}

DeviceInfo choose_device(const Context& context, const std::string& backend) {
  const size_t colon = backend.find(':');
  const std::string family = backend.substr(0, colon);
  if (family == "sim" && colon != std::string::npos) return choose_simulated(context, backend.substr(colon + 1));
  require_known(context, family);
  const std::optional<int32_t> ordinal = ordinal_in(backend, colon);
  Survey found = survey(
      context, [&](const plugins::Manifest& manifest) { return family == "auto" || manifest.backend == family; });
  if (!ordinal && !found.devices.empty()) return share_of_rank(found.devices, context.config().local_rank);
  for (DeviceInfo& device : found.devices) {
    if (device.ordinal == ordinal) return std::move(device);
  }
  if (found.reasons.empty()) found.reasons.insert(fmt::format("its plugins found {} in all", found.devices.size()));
  fail(KC_ERROR_UNAVAILABLE, "no device for backend \"{}\": {}", backend, fmt::join(found.reasons, "; "));
}

Device::Device(std::shared_ptr<const Context> context, DeviceInfo info, int32_t threads)
    : context_(std::move(context)), info_(std::move(info)), table_(table_of(*info_.plugin)), threads_(threads) {
  kc_device_request request = request_for(*context_, info_.simulator);
  request.ordinal = info_.ordinal;
  request.threads = threads;
  in_context(info_.name, KC_ERROR_FAILED, [&] { call_plugin(table_.open_device, &request, &handle_); });
  context_->log().write(KC_LOG_INFO,
                        fmt::format("using {} through plugin {}", info_.name, info_.plugin->manifest().name));
}

uint64_t Device::available_memory() const {
  uint64_t bytes = 0;
  call_plugin(table_.available_memory, handle_, &bytes);
  return bytes;
}

void* Device::allocate(size_t bytes, std::string_view purpose) const {
  void* memory = nullptr;
  if (bytes == 0) return memory;
  in_context(fmt::format("can't allocate {} {}", size_text(bytes), purpose), KC_ERROR_OUT_OF_MEMORY,
             [&] { call_plugin(table_.allocate, handle_, bytes, &memory); });
  return memory;
}

void Device::release(void* memory) const noexcept {
  if (memory != nullptr) table_.release(handle_, memory);
}

std::shared_ptr<void> Device::allocate_owned(size_t bytes, std::string_view purpose) const {
  return {allocate(bytes, purpose), [device = shared_from_this()](void* memory) { device->release(memory); }};
}

void Device::copy(void* to, const void* from, size_t bytes, kc_copy_direction direction, void* stream) const {
  if (bytes > 0) call_plugin(table_.copy, handle_, to, from, bytes, direction, stream);
}

void Device::zero(void* memory, size_t bytes, void* stream) const {
  if (bytes > 0) call_plugin(table_.zero, handle_, memory, bytes, stream);
}

void Device::synchronize(void* stream) const { call_plugin(table_.synchronize, handle_, stream); }

bool Device::is_capturing(void* stream) const {
  int32_t captured = 0;
  if (can_record()) call_plugin(table_.is_captured, handle_, stream, &captured);
  return captured != 0;
}

std::shared_ptr<const Device> Device::open_cpu() const {
  return std::make_shared<Device>(context_, choose_device(*context_, plan::kCpu), threads_);
}

}  // namespace kernelc::runtime
