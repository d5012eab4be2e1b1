// A plan's ops in the form that the plugin ABI takes.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace kernelc::runtime {

// The ABI's lists are lists of pointers. This owns both the structs and the list.
template <class T>
class AbiList {
 public:
  AbiList() = default;
  AbiList(const AbiList&) = delete;
  AbiList& operator=(const AbiList&) = delete;

  void add(const T& item) { pointers_.push_back(&items_.emplace_back(item)); }
  const T* const* data() const { return pointers_.data(); }
  size_t size() const { return pointers_.size(); }

 private:
  std::deque<T> items_;
  std::vector<const T*> pointers_;
};

// Borrows the ops.
class AbiOps : public AbiList<kc_op> {
 public:
  // Takes those that are handed over to the CPU plugin, or those that are not.
  AbiOps(std::span<const plan::Op> ops, bool handed_over);

 private:
  const kc_operand_type* const* add_types(const std::vector<plan::Type>& types);

  std::deque<AbiList<kc_attribute>> attributes_;
  std::deque<AbiList<kc_operand_type>> types_;
};

}  // namespace kernelc::runtime
