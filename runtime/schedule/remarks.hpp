// What a scheduler has to say of its choices. It is logged only if the schedule is taken.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "runtime/config/context.hpp"

namespace kernelc::runtime {

class Remarks {
 public:
  void add_detail(std::string text) { remarks_.emplace_back(KC_LOG_DEBUG, std::move(text)); }
  // It is kept once, however many iterations have cause to give it.
  void warn(std::string text);

  size_t size() const { return remarks_.size(); }
  // Of the remarks after the first `count`, only the warnings stay.
  void drop_details_after(size_t count);
  void clear() { remarks_.clear(); }

  void log(const Context& context) const;

 private:
  using Remark = std::pair<kc_log_level, std::string>;

  std::vector<Remark> remarks_;
};

}  // namespace kernelc::runtime
