// The JIT cache. An entry is one file that checks itself and appears by a rename, so any number of processes can
// share a folder with no lock, on network file systems too.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::runtime {

class Cache {
 public:
  // With an empty path, nothing is kept.
  explicit Cache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }

  // An entry that is absent, unreadable or damaged is a miss.
  std::optional<std::string> get(std::string_view key) const;
  // Throws std::system_error if the entry can't be written.
  void put(std::string_view key, std::string_view value) const;

  // The cache's own files, those that a killed writer left included.
  std::vector<std::filesystem::directory_entry> files() const;

 private:
  std::filesystem::path folder_;
};

}  // namespace kernelc::runtime
