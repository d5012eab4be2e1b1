// One GPU: its memory and streams.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/host/driver.hpp"
#include "backends/cuda/host/target.hpp"

namespace kernelc::cuda {

class Device : public plugin::RecordingDevice {
 public:
  // `targets` are those whose code it runs.
  Device(const Driver& driver, const Gpu& gpu, std::vector<Target> targets);

  uint64_t available_memory() override;
  void* allocate(size_t bytes) override;
  void release(void* memory) noexcept override;
  void copy(void* to, const void* from, size_t bytes, kc_copy_direction direction, void* stream) override;
  void zero(void* memory, size_t bytes, void* stream) override;
  void synchronize(void* stream) override;
  std::unique_ptr<plugin::Module> load(const kc_load_request& request) override;
  std::unique_ptr<plugin::Recording> create_recording() override;
  bool is_captured(void* stream) override;

  const Driver& driver() const { return driver_; }
  const Gpu& gpu() const { return gpu_; }
  const PrimaryContext& context() const { return context_; }

 private:
  const Driver& driver_;
  Gpu gpu_;
  std::vector<Target> targets_;
  PrimaryContext context_;
};

}  // namespace kernelc::cuda
