// What is often found in place of a file that kernelc reads. Each is a Fault that names it and says what to do.
#pragma once

#include "tools/kernelc/formats/bytes.hpp"

namespace kernelc::formats {

// Python's pickles, and the zips that torch.save writes.
void refuse_pickle(const Bytes& file);

// Archives, other kinds of compression, and text that can't be read.
void refuse_lookalikes(std::string_view text);

}  // namespace kernelc::formats
