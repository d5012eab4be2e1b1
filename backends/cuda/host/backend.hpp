// The backend that all CUDA plugins share. A plugin is a table of targets.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/host/target.hpp"

namespace kernelc::cuda {

class Backend : public plugin::Backend {
 public:
  static constexpr bool kRecords = true;
  static constexpr bool kCompilesOnDemand = true;
  static constexpr uint32_t kOpset = 1;

  explicit Backend(std::span<const Target> targets);
  ~Backend() override;

  const kc_target_traits& describe_target(std::string_view architecture) const override;
  void require_support(std::string_view architecture, const plugin::Op& op) const override;
  std::vector<plugin::File> compile(const plugin::Host& host, std::string_view architecture,
                                    std::span<const plugin::Op> ops) const override;
  std::vector<plugin::DeviceInfo> list_devices(const kc_device_request& request) const override;
  std::unique_ptr<plugin::Device> open_device(const kc_device_request& request) const override;
  std::vector<plugin::Dependency> list_dependencies() const override;

 private:
  class Traits;

  size_t place_of(std::string_view architecture) const;
  // The targets whose code a device of that architecture runs, best first. None if this plugin doesn't serve it.
  std::vector<Target> runnable_on(std::string_view architecture) const;

  std::span<const Target> targets_;
  std::vector<std::unique_ptr<Traits>> traits_;
};

template <const auto& Targets>
const kc_plugin* plugin_for() {
  struct Concrete : Backend {
    Concrete() : Backend(Targets) {}
  };
  return plugin::table_for<Concrete>();
}

}  // namespace kernelc::cuda
