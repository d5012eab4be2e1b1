// One function with its arguments and results in place on a device.
#pragma once

#include <deque>
#include <kernelc/kernelc.hpp>
#include <memory>
#include <string>
#include <vector>

#include "tools/kernelc/arguments.hpp"
#include "tools/kernelc/formats/output.hpp"

namespace kernelc::cli {

class Execution {
 public:
  // Does all that comes before a launch.
  Execution(Device device, Function function, const std::vector<Argument>& arguments, uint64_t workspace_limit,
            const std::vector<formats::NamedDense>& states = {});

  // Gives the seconds of one call. Each call starts from the same state and arguments, also those that results
  // overwrite.
  double call();

  std::vector<formats::NamedDense> states();
  std::vector<formats::Result> results() const;
  // What it took to build the formats of the sparse arguments, if there are any.
  std::optional<double> format_seconds() const { return format_seconds_; }
  std::string report() { return instance_.report(); }
  std::string measure(int32_t repeat, bool tune);
  double progress() const { return instance_.progress(); }

 private:
  // A value's memory. Scalars stay on the host.
  struct Slot {
    formats::Shape shape;
    std::string origin;
    formats::Bytes memory;
    std::optional<formats::Pattern> pattern;  // on the host, and only if a result has it
  };
  // A sparse argument's indices on the device.
  struct PlacedPattern {
    Slot offsets;
    Slot indices;
    kc_pattern pattern;
  };
  struct Overwritten {
    size_t argument;
    formats::Bytes original;
  };

  kc_value value_of(const kc_parameter& parameter, Slot& slot) const;
  formats::Bytes allocate(const kc_parameter& parameter, const formats::Shape& shape) const;
  void fill(size_t argument, const formats::Bytes& content) const;
  void start_over();
  void write_states(const std::vector<formats::NamedDense>& states);
  const kc_pattern* place(const kc_parameter& parameter, const formats::Pattern& pattern);
  void place_results(const std::vector<Argument>& arguments);

  Device device_;
  Function function_;
  Instance instance_;
  std::vector<Slot> argument_slots_;
  std::vector<Slot> result_slots_;
  std::deque<PlacedPattern> patterns_;
  std::vector<kc_value> arguments_;  // those that are not bound
  std::vector<kc_value> results_;
  std::vector<Overwritten> overwritten_;
  std::vector<formats::NamedDense> first_states_;
  std::optional<double> format_seconds_;
  bool called_ = false;
};

}  // namespace kernelc::cli
