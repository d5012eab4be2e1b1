// Removes copies, by making a tensor lie where it would be copied to: in a result, or in a part of another tensor.
#pragma once

#include "codegen/draft.hpp"

namespace kernelc::codegen {

// It changes no value that any step reads. Afterwards, each view and Allocate at the top level stands just before
// its first use, and those with none are gone.
void place_values(Draft& draft);

}  // namespace kernelc::codegen
