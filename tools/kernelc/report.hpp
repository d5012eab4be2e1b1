// What really ran, for --report and for a person.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kernelc::cli {

struct Report {
  // Takes the JSON of kc_instance_report, and the time of each call.
  Report(const std::string& instance_report, std::vector<double> call_seconds, double prepare_seconds,
         std::optional<double> format_seconds);

  std::string json;
  std::string how_it_ran;                   // a line for each FP64 or FP8 op, and one for the device and the time
  std::string fallback_warning;             // one line; empty if no entry fell back
  std::vector<std::string> clipping_notes;  // one for each delayed quantiser that clipped
  std::map<std::string, std::string> fp8_recipes;  // by the location of the op that ran one
};

double median(std::vector<double> values);

}  // namespace kernelc::cli
