// The index checks that are fused into one launch share its counter BAD_INDEX. Launch::bad_index has a line for
// each, which starts with its own location, after the first line, which is for the op's own check.
#pragma once

namespace kernelc::plan {

// The bits of a reported place from this one on are the number of its line.
inline constexpr int kPlaceBits = 58;

}  // namespace kernelc::plan
