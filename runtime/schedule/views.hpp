// The shapes and strides of views. Nothing here touches memory.
#pragma once

#include <kernelc/plugin.h>

#include <optional>
#include <span>

namespace kernelc::runtime {

// Each changes the operand into the view, or says that there is no such view and leaves it in any state.

bool broadcast(kc_operand& operand, std::span<const int64_t> shape);

bool reshape(kc_operand& operand, std::span<const int64_t> shape);

// Along one axis. Gives the offset of the part's first element, in elements.
std::optional<int64_t> take_part(kc_operand& operand, int axis, int64_t offset, int64_t size, int64_t stride);

// Gives a new tensor its strides, as plan::Allocate says, and returns its size in bytes.
size_t lay_out(kc_operand& operand, std::span<const int32_t> order, int64_t row_multiple);

}  // namespace kernelc::runtime
