// Files that are compressed with gzip.
#pragma once

#include <string>

#include "tools/kernelc/formats/bytes.hpp"

namespace kernelc::formats {

inline constexpr std::string_view kGzipMagic = "\x1f\x8b";

// All its members, one after another. A Fault if it is damaged, or expands past the limit.
Bytes gunzip(const Bytes& file);

// Its first `size` bytes, or all if it has fewer.
std::string gunzip_start(const Bytes& file, size_t size);

}  // namespace kernelc::formats
