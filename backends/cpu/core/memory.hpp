// The host's memory: how much there is, and large blocks of it.
#pragma once

#include <cstdint>
#include <filesystem>

namespace kernelc::cpu {

uint64_t physical_memory();

// The least of what the system, this process's control groups and its address-space limit leave. The kernel's files
// are read under `root`.
uint64_t available_memory(const std::filesystem::path& root = "/");

// Aligned to 256 bytes, and freed by std::free. Throws plugin::Failure.
void* allocate(size_t bytes);

}  // namespace kernelc::cpu
