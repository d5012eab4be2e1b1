// The pixels of a result, numbered in row-major order over [batch, depth, height, width], and their epilogue.
#pragma once

#include "backends/common/ops/convolution/convolution.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/mainloop/indirect_product.hpp"

namespace kernelc::cpu {

// From `first` up to `first + count`.
struct Stretch {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
  // It is cut short at the end.
  Stretch part(int64_t offset, int64_t most) const { return {first + offset, lesser(most, count - offset)}; }
};

struct Pixels {
  using Coordinates = std::array<int64_t, 4>;

  explicit Pixels(const backends::WindowForm::ResultShape& shape) : sizes{shape[0], shape[1], shape[2], shape[3]} {}

  int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  Coordinates at(int64_t number) const {
    Coordinates place{};
    for (int axis = 3; axis > 0; number /= sizes[axis--]) place[axis] = number % sizes[axis];
    place[0] = number;
    return place;
  }
  void advance(Coordinates& place) const {
    for (int axis = 3; ++place[axis] == sizes[axis] && axis > 0; --axis) place[axis] = 0;
  }

  Coordinates sizes;
};

// One launch's epilogue, over rows of pixels and columns of channels.
class PixelEpilogue {
 public:
  PixelEpilogue(const Interpreter& expr, const kc_launch& launch, const Pixels& pixels);

  // One task's use of it.
  class Writer {
   public:
    Writer(const PixelEpilogue& epilogue, void* scratch)
        : epilogue_(epilogue), evaluator_(epilogue.expr_, epilogue.arguments_, scratch) {}

    // It may change the sums.
    template <class Real>
    void write(Stretch pixels, Stretch channels, Real* sums, int64_t stride) {
      epilogue_.each_span(pixels, channels.first, [&](const Place& first, int64_t rows) {
        evaluator_.run(first, rows, channels.count, {sums, stride});
        sums += rows * stride;
      });
    }
    // Adds what `write` will load and store.
    void foresee(Stretch pixels, Stretch channels, Lookahead& ahead) const;

   private:
    const PixelEpilogue& epilogue_;
    Evaluator evaluator_;
  };

 private:
  template <class Visit>
  void each_span(Stretch pixels, int64_t channel, const Visit& visit) const {
    for (int64_t pixel = pixels.first; pixel < pixels.end();) {
      const int64_t within = pixel % span_;
      const Pixels::Coordinates at = pixel == within ? Pixels::Coordinates{} : pixels_.at(pixel - within);
      const int64_t rows = lesser(span_ - within, pixels.end() - pixel);
      visit(place_of({at[0], at[1], at[2], within, channel}), rows);
      pixel += rows;
    }
  }

  const Interpreter& expr_;
  ExprArguments arguments_;
  Pixels pixels_;
  int64_t span_ = 1;  // so many pixels are evenly spaced in every tensor, and the row axis runs along them
};

}  // namespace kernelc::cpu
