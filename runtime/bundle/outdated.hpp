// Which of a bundle's targets must be compiled again, and putting the new ones in their place.
#pragma once

#include <optional>
#include <string>

#include "runtime/bundle/program.hpp"
#include "runtime/execute/device.hpp"

namespace kernelc::runtime {

// Why this version would not compile the target as it is stored. Nothing if the target is current, or if
// only its plugin could tell and is not installed.
std::optional<std::string> why_outdated(const Context& context, const Program& program,
                                        const CompiledTarget& target);

// The sentence that tells a host with no compiler what to do.
std::string upgrade_advice(const Program& program);

// The program's source and options, with the stored plan of each outdated target. With a device, only the target
// that it takes counts. Throws if an outdated target's plugin is not installed.
plan::Compilation outdated_part(const Context& context, const Program& program, const Device* device);

// `fresh` under the original's name, together with those of the original's other targets that are current.
Program with_current_targets(Program fresh, const Program& original);

}  // namespace kernelc::runtime
