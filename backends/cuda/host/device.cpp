#include "backends/cuda/host/device.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/host/graph.hpp"
#include "backends/cuda/host/module.hpp"

namespace kernelc::cuda {
namespace {

CUdeviceptr address_of(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

}  // namespace

Device::Device(const Driver& driver, const Gpu& gpu, std::vector<Target> targets)
    : driver_(driver), gpu_(gpu), targets_(std::move(targets)), context_(driver, gpu.handle) {}

uint64_t Device::available_memory() {
  const PrimaryContext::Scope scope(context_);
  size_t available = 0;
  size_t total = 0;
  driver_.check(driver_.memory_info(&available, &total), "ask how much GPU memory is free");
  return available;
}

void* Device::allocate(size_t bytes) {
  const PrimaryContext::Scope scope(context_);
  CUdeviceptr memory = 0;
  const CUresult result = driver_.allocate(&memory, bytes);
  if (result != CUDA_SUCCESS) {
    driver_.check(result,
                  fmt::format("allocate {} bytes on {}, where {} are free", bytes, gpu_.name, available_memory()));
  }
  return reinterpret_cast<void*>(memory);
}

void Device::release(void* memory) noexcept {
  context_.dispose([&] { driver_.free(address_of(memory)); });
}

void Device::copy(void* to, const void* from, size_t bytes, kc_copy_direction direction, void* stream) {
  const PrimaryContext::Scope scope(context_);
  auto* const queue = static_cast<CUstream>(stream);
  if (direction == KC_COPY_TO_DEVICE) {
    driver_.check(driver_.upload(address_of(to), from, bytes, queue), "copy to the GPU");
  } else {
    driver_.check(driver_.download(to, address_of(from), bytes, queue), "copy from the GPU");
  }
  synchronize(stream);
}

void Device::zero(void* memory, size_t bytes, void* stream) {
  const PrimaryContext::Scope scope(context_);
  driver_.check(driver_.fill(address_of(memory), 0, bytes, static_cast<CUstream>(stream)), "zero GPU memory");
}

void Device::synchronize(void* stream) {
  const PrimaryContext::Scope scope(context_);
  driver_.check(driver_.synchronize_stream(static_cast<CUstream>(stream)), "finish the work queued on the GPU");
}

std::unique_ptr<plugin::Module> Device::load(const kc_load_request& request) {
  const auto target = std::ranges::find(targets_, std::string_view(request.architecture), &Target::name);
  if (target == targets_.end()) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("code for {} does not run on {}, which is {}",
                                                             request.architecture, gpu_.name, gpu_.architecture));
  }
  return load_module(*this, *target, request);
}

std::unique_ptr<plugin::Recording> Device::create_recording() { return std::make_unique<Graph>(driver_, context_); }

bool Device::is_captured(void* stream) {
  const PrimaryContext::Scope scope(context_);
  CUstreamCaptureStatus status{};
  driver_.check(driver_.is_capturing(static_cast<CUstream>(stream), &status),
                "ask if the stream is being captured");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace kernelc::cuda
