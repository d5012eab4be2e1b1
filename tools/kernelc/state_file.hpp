// The file of --state: the histories of delayed scaling, carried from one run to the next.
#pragma once

#include <kernelc/kernelc.hpp>
#include <string>
#include <vector>

#include "tools/kernelc/formats/dense.hpp"
#include "tools/kernelc/formats/sink.hpp"

namespace kernelc::cli {

// A vector of f32 for each of the function's states, or none if the file doesn't exist yet. A file that holds
// anything else is a Fault, since writing it back would lose that.
std::vector<formats::NamedDense> read_state_file(const std::string& path, const Function& function);

// What is to replace the file at the path, whose metadata it keeps.
void write_state_file(const std::string& path, std::span<const formats::NamedDense> histories,
                      const formats::Sink& sink);

}  // namespace kernelc::cli
