// Lets a source file add an op or a pass to the compiler without being named anywhere else. The library that holds
// such files is linked whole, since nothing refers to them.
#pragma once

#include <utility>
#include <vector>

namespace kernelc::ir {

// A constant of this type, at namespace scope, adds its entry before main starts.
template <class Entry>
class Registration {
 public:
  explicit Registration(Entry entry) { entries().push_back(std::move(entry)); }

  // In no particular order.
  static const std::vector<Entry>& all() { return entries(); }

 private:
  static std::vector<Entry>& entries() {
    static std::vector<Entry> registered;
    return registered;
  }
};

}  // namespace kernelc::ir
