// An open device of one plugin, and the choice of it from a backend's name.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <string>
#include <vector>

#include "runtime/config/context.hpp"

namespace kernelc::runtime {

struct DeviceInfo {
  const plugins::Plugin* plugin = nullptr;
  int32_t ordinal = 0;
  std::string name;
  std::vector<std::string> architectures;  // never empty
  DLDeviceType memory_type = kDLCPU;
  uint64_t memory_bytes = 0;
  std::string simulator;  // empty if the device is reached through its driver

  // Decided by the device's name, since the simulator can also be loaded as libcuda.
  bool is_simulated() const { return name.starts_with("ptxsim"); }
};

// Throws the plugin's reason if it can't look.
std::vector<DeviceInfo> list_devices(const Context& context, const plugins::Plugin& plugin,
                                     const std::string& simulator = {});

// `backend` is as in kc_device_options.
DeviceInfo choose_device(const Context& context, const std::string& backend);

class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(std::shared_ptr<const Context> context, DeviceInfo info, int32_t threads);
  ~Device() { table_.close_device(handle_); }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const Context& context() const { return *context_; }
  const DeviceInfo& info() const { return info_; }
  const kc_plugin& table() const { return table_; }
  kc_plugin_device* handle() const { return handle_; }
  DLDevice location() const { return {info_.memory_type, info_.memory_type == kDLCPU ? 0 : info_.ordinal}; }

  uint64_t available_memory() const;
  // `purpose` completes the message "can't allocate 2.0 GiB ...". Zero bytes give null.
  void* allocate(size_t bytes, std::string_view purpose) const;
  void release(void* memory) const noexcept;
  std::shared_ptr<void> allocate_owned(size_t bytes, std::string_view purpose) const;
  void copy(void* to, const void* from, size_t bytes, kc_copy_direction direction, void* stream) const;
  void zero(void* memory, size_t bytes, void* stream) const;
  void synchronize(void* stream) const;
  bool can_record() const {
    return table_.size > offsetof(kc_plugin, is_captured) && table_.is_captured != nullptr;
  }
  bool is_capturing(void* stream) const;
  // The CPU plugin's device, with this one's count of threads.
  std::shared_ptr<const Device> open_cpu() const;

 private:
  std::shared_ptr<const Context> context_;
  DeviceInfo info_;
  const kc_plugin& table_;
  int32_t threads_;
  kc_plugin_device* handle_ = nullptr;
};

}  // namespace kernelc::runtime
