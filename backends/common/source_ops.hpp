// Which ops of a source program kernelc's own plugins take.
#pragma once

#include <kernelc/plugin.hpp>

namespace kernelc::backends {

// Throws plugin::Failure for an op whose lowering they could not run.
void require_source_op(const plugin::Op& op);

}  // namespace kernelc::backends
