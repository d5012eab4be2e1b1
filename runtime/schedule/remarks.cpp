#include "runtime/schedule/remarks.hpp"

#include <algorithm>
#include <cstddef>

namespace kernelc::runtime {

void Remarks::warn(std::string text) {
  Remark remark(KC_LOG_WARNING, std::move(text));
  if (std::find(remarks_.rbegin(), remarks_.rend(), remark) == remarks_.rend())
    remarks_.push_back(std::move(remark));
}

void Remarks::drop_details_after(size_t count) {
  const auto is_detail = [](const Remark& remark) { return remark.first == KC_LOG_DEBUG; };
  remarks_.erase(std::remove_if(remarks_.begin() + static_cast<std::ptrdiff_t>(count), remarks_.end(), is_detail),
                 remarks_.end());
}

void Remarks::log(const Context& context) const {
  for (const auto& [level, text] : remarks_) context.log().write(level, text);
}

}  // namespace kernelc::runtime
