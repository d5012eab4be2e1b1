// Peak specs of known devices, for the cost model.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kernelc::runtime {

struct DeviceEntry {
  std::string name;
  std::string architecture;
  bool projection = false;
  std::map<std::string, double> specs;  // as in plan::Target
};

class DeviceTable {
 public:
  // A user's entries come before the built-in ones.
  explicit DeviceTable(const std::optional<std::filesystem::path>& user_table);

  const std::vector<DeviceEntry>& entries() const { return entries_; }

  // Case, spaces and punctuation don't count: "rtx4090" finds "RTX 4090". Throws if there is none.
  const DeviceEntry& named(std::string_view name) const;

  // The entry of that architecture whose name is part of what the driver calls the device, or null.
  const DeviceEntry* matching(std::string_view device_name, std::string_view architecture) const;

  // For a device that has no entry: the first one of any of its architectures, else the CPU's.
  const DeviceEntry& nearest(const std::vector<std::string>& architectures) const;

 private:
  std::vector<DeviceEntry> entries_;
};

}  // namespace kernelc::runtime
