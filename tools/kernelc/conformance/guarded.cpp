#include "tools/kernelc/conformance/guarded.hpp"

#include <cstring>

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::conformance {
namespace {

constexpr int64_t kMargin = 16384;
constexpr int64_t kGap = 3;
constexpr char kGuard = '\xFF';

}  // namespace

template <class Visit>
void GuardedTensor::for_each_element(const Visit& visit) const {
  const auto width = static_cast<int64_t>(info_of(element_).bytes);
  const auto count = static_cast<int64_t>(byte_size(element_, shape_)) / width;
  for (int64_t place = 0; place < count; ++place) {
    int64_t offset = 0;
    int64_t rest = place;
    for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis])
      offset += rest % shape_[axis] * strides_[axis];
    visit(first_ + offset * width, place * width);
  }
}

GuardedTensor::GuardedTensor(Device device, DLDataType dtype, const formats::Dense& content, Layout layout)
    : device_(std::move(device)),
      dtype_(dtype),
      element_(content.dtype),
      shape_(content.shape),
      strides_(shape_.size()) {
  const bool scattered = layout == Layout::kScattered && !shape_.empty();
  const auto width = static_cast<int64_t>(info_of(element_).bytes);
  int64_t span = 1;
  for (size_t place = 0; place < shape_.size(); ++place) {
    const size_t axis = scattered ? place : shape_.size() - 1 - place;
    strides_[axis] = span;
    span *= shape_[axis] + (scattered ? kGap : 0);
  }
  first_ = kMargin + (scattered ? shape_[0] * width : 0);
  if (scattered) strides_[0] = -1;
  bytes_ = span * width + 2 * kMargin;

  std::string image(bytes_, kGuard);
  if (content.bytes.size > 0)
    for_each_element(
        [&](int64_t at, int64_t from) { std::memcpy(&image[at], content.bytes.data.get() + from, width); });
  memory_ = device_.allocate(bytes_);
  device_.upload(memory_.get(), image.data(), bytes_);
}

DLTensor GuardedTensor::tensor() {
  return {static_cast<char*>(memory_.get()) + first_,
          device_.location(),
          static_cast<int>(shape_.size()),
          dtype_,
          shape_.data(),
          strides_.data()};
}

formats::Dense GuardedTensor::read(std::string_view name) const {
  std::string image(bytes_, '\0');
  device_.download(image.data(), memory_.get(), bytes_);
  formats::Dense content = formats::zeros(element_, shape_);
  const size_t width = info_of(element_).bytes;
  for_each_element([&](int64_t at, int64_t to) {
    std::memcpy(content.bytes.data.get() + to, &image[at], width);
    std::memset(&image[at], kGuard, width);
  });
  if (const size_t stray = image.find_first_not_of(kGuard); stray != std::string::npos) {
    throw formats::Fault("overrun: it wrote outside {} ({}), {} bytes from its first element", name,
                         type_text(element_, shape_), static_cast<int64_t>(stray) - first_);
  }
  return content;
}

}  // namespace kernelc::conformance
