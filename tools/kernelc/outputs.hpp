// The files that a command reads, which its outputs must not replace.
#pragma once

#include <vector>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/output_files.hpp"

namespace kernelc::cli {

std::vector<formats::SourceFile> configuration_files(const Context& context);

// Those, the model, and every file that the call's inputs name. The file of --state is not among them.
std::vector<formats::SourceFile> files_read_by(const Context& context, const RunCall& call);

}  // namespace kernelc::cli
