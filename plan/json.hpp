// The JSON form of plans, for bundles, `--emit plan` and the front end's calls. Readers throw std::runtime_error.
#pragma once

#include <string>
#include <string_view>

#include "plan/plan.hpp"

namespace kernelc::plan {

std::string to_text(const Op& op);
std::string to_text(const Plan& plan);
std::string to_text(const Compilation& compilation);
std::string to_text(const Target& target);

// T is Op, Plan, Compilation or Target.
template <class T>
T from_text(std::string_view text);

}  // namespace kernelc::plan
