// Zip archives in memory. Faults throw std::runtime_error.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct zip;

namespace kernelc::runtime {

// Names and contents. The same members always give the same bytes. Those named *.bin are not compressed.
std::string write_zip(const std::vector<std::pair<std::string, std::string>>& members);

// Borrows the bytes.
class ZipReader {
 public:
  // Reading fails at once if it would expand to more than `limit` bytes in all.
  ZipReader(std::string_view bytes, uint64_t limit);

  // Verifies the member's checksum. `limit` is on this member alone.
  std::string read(const std::string& name, uint64_t limit = UINT64_MAX);

 private:
  std::shared_ptr<zip> archive_;
  uint64_t limit_;
  uint64_t expanded_ = 0;
};

}  // namespace kernelc::runtime
