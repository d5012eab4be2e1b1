// The profile: how often warps reached each line of PTX.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tools/ptxsim/device/settings.hpp"
#include "tools/ptxsim/driver/simulator.hpp"

namespace kernelc::ptxsim {
namespace {

constexpr const char* kProfileSetting = "PTXSIM_PROFILE";

__attribute__((destructor)) void write_profile() {
  const std::string path(setting(kProfileSetting));
  if (path.empty()) return;
  with_simulator([&](Simulator& simulator) {
    nlohmann::json kernels = nlohmann::json::array();
    for (const auto& [kernel, visits] : simulator.visits) {
      std::map<size_t, uint64_t> visited;
      for (size_t line = 0; line < visits.size(); ++line) {
        if (visits[line] != 0) visited[line] = visits[line];
      }
      kernels.push_back({{"kernel", kernel.first}, {"ptx_bytes", kernel.second}, {"visits", visited}});
    }
    std::ofstream file(path);
    file << kernels << '\n' << std::flush;
    if (!file) throw Fault(CUDA_ERROR_FILE_NOT_FOUND, fmt::format("cannot write the profile to '{}'", path));
  });
}

}  // namespace

uint64_t* visits_of(Simulator& simulator, const CUfunc_st& function) {
  if (setting(kProfileSetting).empty()) return nullptr;
  const std::string& ptx = function.module->text;
  std::vector<uint64_t>& visits = simulator.visits[{std::string(function.syntax->name), ptx.size()}];
  // Lines count from 1, and the last may have no end.
  visits.resize(std::max<size_t>(visits.size(), std::ranges::count(ptx, '\n') + 2));
  return visits.data();
}

}  // namespace kernelc::ptxsim
