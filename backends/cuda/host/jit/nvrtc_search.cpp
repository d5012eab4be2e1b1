#include "backends/cuda/host/jit/nvrtc_search.hpp"

#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <kernelc/plugin.hpp>
#include <optional>
#include <sstream>
#include <vector>

#include "backends/cuda/host/library.hpp"

namespace kernelc::cuda {
namespace {

namespace fs = std::filesystem;

// A PyTorch wheel brings the NVRTC of its own CUDA, which may not be the one that kernelc was built with.
constexpr int kNvrtcMajors[] = {KERNELC_NVRTC_MAJOR, KERNELC_NVRTC_MAJOR == 12 ? 13 : 12};
constexpr int kOldestOtherNvrtc = 12080;

// The site-packages folders that can be found without Python. The package adds its own to KERNELC_NVRTC_PATH.
std::vector<fs::path> python_package_folders() {
  std::vector<fs::path> folders;
  Dl_info plugin{};
  if (dladdr(reinterpret_cast<void*>(&python_package_folders), &plugin) != 0) {
    const std::string own = fs::absolute(plugin.dli_fname).lexically_normal();
    if (const size_t wheel = own.rfind("/kernelc/sdk/lib/"); wheel != std::string::npos)
      folders.emplace_back(own.substr(0, wheel));
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* prefix = std::getenv(variable);
    if (prefix == nullptr || *prefix == '\0') continue;
    std::error_code absent;
    for (const fs::path& entry : fs::directory_iterator(fs::path(prefix) / "lib", absent)) {
      if (entry.filename().string().starts_with("python3")) folders.push_back(entry / "site-packages");
    }
  }
  return folders;
}

// The empty path makes dlopen look among the loaded libraries, and on the library search path.
std::vector<fs::path> nvrtc_folders(int major) {
  std::vector<fs::path> folders{"", KERNELC_NVRTC_FOLDER};
  const char* listed = std::getenv("KERNELC_NVRTC_PATH");
  std::istringstream list(listed != nullptr ? listed : "");
  for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
  for (const fs::path& packages : python_package_folders())
    folders.push_back(packages / "nvidia" / (major == 12 ? "cuda_nvrtc" : fmt::format("cu{}", major)) / "lib");
  return folders;
}

// Adds to `problems` if the file is there and won't do.
std::optional<NvrtcLibrary> open_nvrtc(const fs::path& file, int oldest, std::vector<std::string>& problems) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* cause = dlerror();
    std::error_code absent;
    if (cause != nullptr && file.has_parent_path() && fs::exists(file, absent)) problems.emplace_back(cause);
    return std::nullopt;
  }
  int major = 0;
  int minor = 0;
  if (void* get_version = dlsym(library, "nvrtcVersion"))
    reinterpret_cast<decltype(&nvrtcVersion)>(get_version)(&major, &minor);
  NvrtcLibrary found{library, path_of_library(library), 1000 * major + 10 * minor};
  if (found.version < oldest) {
    problems.push_back(fmt::format("{} is version {}, which is older than {}", found.path.string(),
                                   version_text(found.version), version_text(oldest)));
    // If it stayed open, a later dlopen of the bare name would find this rejected library.
    dlclose(library);
    return std::nullopt;
  }
  // NVRTC opens this one by its bare name, which finds it off the search path only if it is loaded already.
  const fs::path builtins = found.path.parent_path() / ("libnvrtc-builtins.so." + version_text(found.version));
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  return found;
}

}  // namespace

NvrtcLibrary find_nvrtc() {
  std::vector<std::string> searched;
  std::vector<std::string> problems;
  for (const int major : kNvrtcMajors) {
    const int oldest = major == KERNELC_NVRTC_MAJOR ? 1000 * major : kOldestOtherNvrtc;
    for (const fs::path& folder : nvrtc_folders(major)) {
      if (auto found = open_nvrtc(folder / fmt::format("libnvrtc.so.{}", major), oldest, problems)) return *found;
      const std::string place = folder.empty() ? "the library search path" : folder.string();
      if (std::ranges::count(searched, place) == 0) searched.push_back(place);
    }
  }
  throw plugin::Failure(
      KC_PLUGIN_UNAVAILABLE,
      fmt::format("compiling for a GPU needs NVRTC: `pip install nvidia-cuda-nvrtc{}`, or name its folder in "
                  "KERNELC_NVRTC_PATH. No usable libnvrtc.so.{} or .{} is in {}{}{}",
                  KERNELC_NVRTC_MAJOR == 12 ? "-cu12" : "", kNvrtcMajors[0], kNvrtcMajors[1],
                  fmt::join(searched, ", "), problems.empty() ? "" : ": ", fmt::join(problems, "; ")));
}

}  // namespace kernelc::cuda
