// kc.conv and kc.pool.
#include <utility>

#include "numerics/narrow/block_scales.hpp"
#include "tools/kernelc/check/ops/quantize/recipes.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

// What one tap of one position of the result reads.
struct Tap {
  int64_t number = 0;  // among the window's, in row-major order
  int64_t pixel = 0;   // of one channel of x
  bool is_inside = true;
  bool is_in_padded = true;
};

class Window {
 public:
  Window(const Call& call, const Shape& taps) : is_transposed_(call.op.attribute("transposed", false)) {
    const auto list = [&](const std::string& name, const Shape& otherwise) {
      return call.op.attributes.contains(name) ? call.integers(name) : otherwise;
    };
    const Shape strides = list("strides", Shape(taps.size(), 1));
    const Shape dilations = list("dilations", Shape(taps.size(), 1));
    const Shape before = list("padding", Shape(taps.size(), 0));
    const Shape after = list("padding_after", before);
    for (size_t i = 0; i < taps.size(); ++i) {
      Axis axis{call.inputs[0].shape()[i + 2], taps[i], strides[i], dilations[i], before[i], after[i]};
      const int64_t extent = (axis.taps - 1) * axis.dilation + 1;
      if (is_transposed_) {
        axis.positions = (axis.size - 1) * axis.stride + extent - axis.before - axis.after;
      } else {
        const int64_t hanging = call.op.attribute("ceil_mode", false) ? axis.stride - 1 : 0;
        axis.positions = (axis.size + axis.before + axis.after - extent + hanging) / axis.stride + 1;
        while (hanging > 0 && (axis.positions - 1) * axis.stride >= axis.size + axis.before) --axis.positions;
      }
      axes_.push_back(axis);
    }
  }

  Shape result_shape(int64_t batch, int64_t channels) const {
    Shape shape{batch, channels};
    for (const Axis& axis : axes_) shape.push_back(axis.positions);
    return shape;
  }

  bool is_pointwise() const {
    return !is_transposed_ &&
           std::ranges::all_of(axes_, [](const Axis& axis) { return axis.taps + axis.before + axis.after == 1; });
  }

  // A transposed window leaves out those that fall between two places of x.
  std::vector<Tap> taps_at(int64_t position) const {
    Shape at(axes_.size());
    for (size_t i = axes_.size(); i-- > 0; position /= axes_[i].positions) at[i] = position % axes_[i].positions;
    std::vector<Tap> taps(1);
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      for (const Tap& outer : std::exchange(taps, {})) {
        for (int64_t tap = 0; tap < axis.taps; ++tap) {
          const int64_t spread = at[i] + axis.before - tap * axis.dilation;
          if (is_transposed_ && spread % axis.stride != 0) continue;
          const int64_t place =
              is_transposed_ ? spread / axis.stride : at[i] * axis.stride + tap * axis.dilation - axis.before;
          taps.push_back({outer.number * axis.taps + tap, outer.pixel * axis.size + place,
                          outer.is_inside && place >= 0 && place < axis.size,
                          outer.is_in_padded && place < axis.size + axis.after});
        }
      }
    }
    return taps;
  }

 private:
  struct Axis {
    int64_t size;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t before;
    int64_t after;
    int64_t positions = 0;
  };

  bool is_transposed_;
  std::vector<Axis> axes_;
};

int64_t pixels_of(const Value& x) { return count_of(std::span(x.shape()).subspan(2)); }

// Calls visit(image, position, its taps) for each of the result.
template <class Visit>
void for_each_pixel(const Call& call, const Window& window, const Value& result, const Visit& visit) {
  const int64_t positions = pixels_of(result);
  call.workers.for_each(result.shape()[0] * positions, [&](int64_t pixel) {
    visit(pixel / positions, pixel % positions, window.taps_at(pixel % positions));
  });
}

// With the error that a recipe gives it, whose blocks run along the channels.
Value quantized_channels(const Call& call, const Value& x, int64_t block_rows) {
  const int64_t images = x.shape()[0];
  const int64_t channels = x.shape()[1];
  const Value pixels = last_axes_swapped(x.reshaped({images, channels, pixels_of(x)}));
  const Value rows =
      as_quantized(pixels.reshaped({images * pixels_of(x), channels}), call.recipe(), Dtype::kE4M3, block_rows);
  return last_axes_swapped(rows.reshaped(pixels.shape())).reshaped(x.shape());
}

Values conv(const Call& call) {
  Value x = call.inputs[0];
  Value w = call.inputs[1];
  const Window window(call, Shape(w.shape().begin() + 2, w.shape().end()));
  const bool is_transposed = call.op.attribute("transposed", false);
  const auto groups = call.op.attribute<int64_t>("groups", 1);
  Real roundoff = working_roundoff(call.types[0].dtype);
  if (groups == 1 && window.is_pointwise() && call.recipe() != "none") {
    x = quantized_channels(call, x, 1);
    w = quantized_channels(call, w, numerics::kScaleBlock);
    roundoff = kFp8SumRoundoff;
  }
  const int64_t channels = x.shape()[1] / groups;
  const int64_t filters = is_transposed ? w.shape()[1] : w.shape()[0] / groups;
  const Value result = call.result(window.result_shape(x.shape()[0], groups * filters));
  const int64_t x_pixels = pixels_of(x);
  const int64_t w_taps = pixels_of(w);
  for_each_pixel(call, window, result, [&](int64_t image, int64_t position, const std::vector<Tap>& taps) {
    for (int64_t filter = 0; filter < groups * filters; ++filter) {
      Sum sum;
      for (int64_t own = 0; own < channels; ++own) {
        const int64_t channel = filter / filters * channels + own;
        const int64_t plane = (image * groups * channels + channel) * x_pixels;
        const int64_t weights =
            (is_transposed ? channel * filters + filter % filters : filter * channels + own) * w_taps;
        for (const Tap& tap : taps) sum.add((tap.is_inside ? x[plane + tap.pixel] : 0) * w[weights + tap.number]);
      }
      const int64_t at = (image * groups * filters + filter) * pixels_of(result) + position;
      result[at] = call.stray(sum.value, sum.allowance(roundoff), at);
    }
  });
  return {result};
}

Values pool(const Call& call) {
  const Value& x = call.inputs[0];
  const Window window(call, call.integers("window"));
  const auto kind = call.op.attribute<std::string>("kind", "");
  const bool counts_padding = call.op.attribute("count_padding", false);
  const int64_t channels = x.shape()[1];
  const Value result = call.result(window.result_shape(x.shape()[0], channels));
  for_each_pixel(call, window, result, [&](int64_t image, int64_t position, const std::vector<Tap>& taps) {
    const int64_t counted = std::ranges::count_if(taps, counts_padding ? &Tap::is_in_padded : &Tap::is_inside);
    const Real divisor = kind == "average" ? std::max<int64_t>(counted, 1) : 1;
    for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
      Sum sum;
      Real most = -INFINITY;
      for (const Tap& tap : taps) {
        if (!tap.is_inside) continue;
        const Real term = x[plane * pixels_of(x) + tap.pixel];
        sum.add(term / divisor);
        if (term > most || std::isnan(term)) most = term;
      }
      const int64_t at = plane * pixels_of(result) + position;
      result[at] =
          kind == "max" ? most : call.stray(sum.value, sum.allowance(working_roundoff(call.types[0].dtype)), at);
    }
  });
  return {result};
}

[[maybe_unused]] const bool kHasConvolution = register_rules({{"kc.conv", conv}, {"kc.pool", pool}});

}  // namespace
}  // namespace kernelc::check::plain
