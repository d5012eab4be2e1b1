#include "backends/cpu/ops/convolution/pixels.hpp"

namespace kernelc::cpu {

PixelEpilogue::PixelEpilogue(const Interpreter& expr, const kc_launch& launch, const Pixels& pixels)
    : expr_(expr), arguments_(expr.bind(launch)), pixels_(pixels) {
  const std::span tensors(arguments_.tensors, expr.slots().tensors().size());
  for (int axis = 3; axis >= 0; span_ *= pixels.sizes[axis--]) {
    const int place = kRowAxis - 3 + axis;
    if (pixels.sizes[axis] == 1) continue;
    if (span_ == 1) {
      for (Strided& tensor : tensors) tensor.strides[kRowAxis] = tensor.strides[place];
    }
    const auto follows = [&](const Strided& tensor) {
      return tensor.strides[place] == span_ * tensor.strides[kRowAxis];
    };
    if (!std::ranges::all_of(tensors, follows)) break;
  }
}

void PixelEpilogue::Writer::foresee(Stretch pixels, Stretch channels, Lookahead& ahead) const {
  epilogue_.each_span(pixels, channels.first, [&](const Place& first, int64_t rows) {
    for (const Strided* tensor = epilogue_.arguments_.tensors;
         const auto& slot : epilogue_.expr_.slots().tensors()) {
      const Strided& each = *tensor++;
      if (each.data == nullptr || each.strides[kRowAxis] == 0 || each.strides[kColumnAxis] != 1) continue;
      const int64_t bytes = backends::bytes_of(slot.type);
      const char* data = static_cast<const char*>(each.data) + first.offset_in(each) * bytes;
      for (int64_t row = 0; row < rows; ++row)
        ahead.add(data + row * each.strides[kRowAxis] * bytes, channels.count * bytes);
    }
  });
}

}  // namespace kernelc::cpu
