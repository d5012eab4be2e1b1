// Files that are compressed with gzip.
#pragma once

#include "tools/kernelc/formats/bytes.hpp"

namespace kernelc::formats {

inline constexpr std::string_view kGzipMagic = "\x1f\x8b";

// All its members, one after another. A Fault if it is damaged, or expands past the limit.
Bytes gunzip(const Bytes& file);

}  // namespace kernelc::formats
