// Reads Linux's accounts of memory.
#include "backends/cpu/core/memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <kernelc/plugin.hpp>

namespace kernelc::cpu {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kKibibyte = 1024;
constexpr uint64_t kMebibyte = kKibibyte * kKibibyte;

// The number after the word `key`, or with no key the file's first word. Nothing if that is not a number.
std::optional<uint64_t> read_number(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

uint64_t left_of(uint64_t limit, uint64_t used) { return limit - std::min(limit, used); }

// The names in one version of control groups.
struct Hierarchy {
  std::string_view controller;  // as /proc/self/cgroup lists it
  const char* mount;
  const char* limit;
  const char* usage;
  const char* reclaimable;
};

constexpr Hierarchy kHierarchies[] = {
    {"::", "sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"},
    {":memory:", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"},
};

// A group is also bound by those above it.
uint64_t left_in_group(const fs::path& root, const Hierarchy& names, fs::path group) {
  uint64_t left = UINT64_MAX;
  for (;; group = group.parent_path()) {
    const fs::path folder = root / names.mount / group;
    if (const auto limit = read_number(folder / names.limit)) {
      const uint64_t used = left_of(read_number(folder / names.usage).value_or(0),
                                    read_number(folder / "memory.stat", names.reclaimable).value_or(0));
      left = std::min(left, left_of(*limit, used));
    }
    if (group.empty()) return left;
  }
}

uint64_t left_in_groups(const fs::path& root) {
  uint64_t left = UINT64_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const Hierarchy& names : kHierarchies) {
      const size_t at = line.find(names.controller);
      if (at == std::string::npos) continue;
      const fs::path group = line.substr(at + names.controller.size());
      left = std::min(left, left_in_group(root, names, group.relative_path()));
    }
  }
  return left;
}

uint64_t left_in_address_space(const fs::path& root) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return left_of(limit.rlim_cur, read_number(root / "proc/self/status", "VmSize:").value_or(0) * kKibibyte);
}

}  // namespace

uint64_t physical_memory() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

uint64_t available_memory(const fs::path& root) {
  const auto system = read_number(root / "proc/meminfo", "MemAvailable:");
  return std::min(
      {system ? *system * kKibibyte : physical_memory(), left_in_groups(root), left_in_address_space(root)});
}

void* allocate(size_t bytes) {
  constexpr size_t kHugePage = 2 * kMebibyte;
  const bool large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  // Linux would grant more than it has, and kill the process when the pages are touched.
  if ((large && bytes > available_memory()) || posix_memalign(&memory, large ? kHugePage : 256, bytes) != 0) {
    throw plugin::Failure(KC_PLUGIN_OUT_OF_MEMORY,
                          fmt::format("out of memory: {} MiB are needed, and {} MiB are available",
                                      (bytes - 1) / kMebibyte + 1, available_memory() / kMebibyte));
  }
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

}  // namespace kernelc::cpu
