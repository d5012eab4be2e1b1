// The commands, and the options that main.cpp parses for them. A command that fails throws.
#pragma once

#include <cstdint>
#include <kernelc/kernelc.hpp>
#include <optional>
#include <string>
#include <vector>

namespace kernelc::cli {

// An empty string means that the flag was not given.
struct CompileFlags {
  std::string device;
  std::string fp64;
  std::string accuracy;
  std::string scaling;
  std::string fusion;
  int64_t bits = 0;  // 0 if it was not given
};

struct RunCall {
  std::string model;
  CompileFlags flags;
  std::vector<std::string> inputs;
  std::vector<std::string> input_files;
  std::vector<std::string> bound;  // names of arguments, or patterns of them
  std::string state;
  std::vector<std::string> outputs;
  std::string entry;
  std::string backend;
  int32_t threads = 0;
  int32_t repeat = 1;
  uint64_t workspace = 0;
  std::string report;
  bool check = false;
};

struct CompileCall {
  std::string model;
  std::vector<std::string> architectures;
  CompileFlags flags;
  std::string output;
  std::string emit;
  std::optional<double> tolerance;  // set if it is to calibrate
  RunCall samples;
};

struct BenchCall {
  RunCall run{.repeat = 10};
  bool tune = false;
  bool sweep = false;
  std::pair<int64_t, int64_t> batches{1, 4096};
  std::string plot;
};

struct ExplainCall {
  RunCall run;
  std::string architecture;
  double alpha = 10;
  std::string plot;
};

struct UpgradeCall {
  std::vector<std::string> bundles;
  std::optional<std::string> output;
};

struct CheckPluginCall {
  std::string path;
  std::string backend;
  std::string config;
};

void compile_command(const Context& context, const CompileCall& call);
void run_command(const Context& context, const RunCall& call);
void bench_command(const Context& context, const BenchCall& call, bool as_json);
void sweep_command(const Context& context, const BenchCall& call, bool as_json);
void explain_command(const Context& context, const ExplainCall& call, bool as_json);
void upgrade_command(const Context& context, const UpgradeCall& call);
void inspect_command(const Context& context, const std::string& path, bool as_json);
void doctor_command(const Context& context, bool as_json);
void cache_info_command(const Context& context, bool as_json);
void cache_clear_command(const Context& context);
// Gives the exit status.
int check_plugin_command(const CheckPluginCall& call);

}  // namespace kernelc::cli
