// Buffer reuse: each part of the workspace is given back as early as it can be.
#pragma once

#include "plan/plan.hpp"

namespace kernelc::codegen {

// Adds a Release for each Allocate but the results', after the last step that uses the value or a view of it.
void insert_releases(plan::Function& function);

}  // namespace kernelc::codegen
