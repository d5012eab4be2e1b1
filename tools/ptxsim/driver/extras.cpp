// The functions of ptxsim.h, and the counters' JSON file.
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tools/ptxsim/driver/simulator.hpp"

using namespace kernelc::ptxsim;

namespace {

nlohmann::json named(std::initializer_list<const char*> names, const uint64_t* values) {
  nlohmann::json object;
  for (const char* name : names) object[name] = *values++;
  return object;
}

nlohmann::json to_json(const ptxsim_counters& counters) {
  const auto shared = {"load", "store", "atomic", "ldmatrix", "stmatrix", "cp_async"};
  return {{"launches", counters.launches},
          {"overlapping_launches", counters.overlapping_launches},
          {"blocks", counters.blocks},
          {"busiest_block_instructions", counters.busiest_block_instructions},
          {"global_load_bytes", counters.global_load_bytes},
          {"global_store_bytes", counters.global_store_bytes},
          {"global_load_sectors", counters.global_load_sectors},
          {"global_store_sectors", counters.global_store_sectors},
          {"tensor_multiply_adds", counters.tensor_multiply_adds},
          {"instructions", named({"integer", "fp16", "fp32", "fp64", "tensor", "tensor_fp64", "memory", "control"},
                                 counters.instructions)},
          {"shared_wavefronts", named(shared, counters.shared_wavefronts)},
          {"shared_bank_conflicts", named(shared, counters.shared_bank_conflicts)}};
}

__attribute__((destructor)) void write_counters() {
  const char* path = std::getenv("PTXSIM_COUNTERS");
  if (path == nullptr || *path == '\0') return;
  with_simulator([&](Simulator& simulator) {
    nlohmann::json kernels = nlohmann::json::object();
    for (const auto& [name, counters] : simulator.counters) kernels[name] = to_json(counters);
    std::ofstream file(path);
    file << kernels.dump(2) << '\n' << std::flush;
    if (!file) throw Fault(CUDA_ERROR_FILE_NOT_FOUND, fmt::format("cannot write the counters to '{}'", path));
  });
}

}  // namespace

void ptxsim_set_completion(ptxsim_completion completion) {
  with_simulator([&](Simulator& simulator) { simulator.options.completion = completion; });
}

void ptxsim_set_seed(uint64_t seed) {
  with_simulator([&](Simulator& simulator) { simulator.options.seed = seed; });
}

void ptxsim_fail_allocation(uint64_t nth) {
  with_simulator([&](Simulator& simulator) { simulator.failing_allocation = {nth}; });
}

void ptxsim_fail_launch(uint64_t nth) {
  with_simulator([&](Simulator& simulator) { simulator.failing_launch = {nth}; });
}

void ptxsim_starve_launch(uint64_t nth) {
  with_simulator([&](Simulator& simulator) { simulator.starved_launch = {nth}; });
}

const char* ptxsim_last_report() {
  thread_local std::string report;
  with_simulator([](Simulator& simulator) { report = simulator.report; });
  return report.c_str();
}

void ptxsim_clear_report() {
  with_simulator([](Simulator& simulator) { simulator.report.clear(); });
}

size_t ptxsim_kernel_count() { return ptxsim_read_counters("", nullptr); }

const char* ptxsim_kernel_name(size_t index) {
  const char* name = nullptr;
  with_simulator([&](Simulator& simulator) {
    if (index < simulator.counters.size()) name = std::next(simulator.counters.begin(), index)->first.c_str();
  });
  return name;
}

size_t ptxsim_read_counters(const char* name_part, ptxsim_counters* counters) {
  size_t matches = 0;
  ptxsim_counters total{};
  with_simulator([&](Simulator& simulator) {
    require_argument(name_part != nullptr, "the name is null");
    for (const auto& [name, part] : simulator.counters) {
      if (name.find(name_part) == std::string::npos) continue;
      add_counters(total, part);
      ++matches;
    }
  });
  if (counters != nullptr) *counters = total;
  return matches;
}

void ptxsim_reset_counters() {
  with_simulator([](Simulator& simulator) { simulator.counters.clear(); });
}
