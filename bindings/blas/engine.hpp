// Runs calls on one device, for any number of threads and streams.
#pragma once

#include <kernelc/kernelc.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "bindings/blas/programs.hpp"

namespace kernelc::blas {

struct ProductSizes {
  int width;
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;

  auto operator<=>(const ProductSizes&) const = default;
};

// The cost model's seconds.
struct Prediction {
  double best;
  double native;
};

class Engine {
 public:
  Engine(Context context, Device device) : context_(std::move(context)), device_(std::move(device)) {}

  const Device& device() const { return device_; }
  // Nothing if the device has only one way to run it.
  std::optional<Prediction> predict(const ProductSizes& sizes);

  // If these two throw, the work says what is left.
  void queue(Work& on_device, void* stream);
  void run(Work& on_host);

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };
  // What calls may share only if they follow one another.
  struct Lane {
    std::map<Form, Instance> instances;
    Buffer workspace;
    Buffer copies;
  };
  using Queue = std::pair<void*, std::thread::id>;

  // It returns to the idle ones when it is dropped.
  std::shared_ptr<Lane> take_lane(void* stream);
  const Function& function_for(const Form& form);
  Instance& instance_for(Lane& lane, const Form& form);
  void* grown(Buffer& buffer, size_t bytes) const;
  // `writes` is set once an output may have been touched.
  void launch(Lane& lane, const Call& call, void* stream, bool& writes);
  // Gives the size that it got.
  size_t grown_toward(Buffer& buffer, size_t bytes) const;

  Context context_;
  Device device_;
  std::mutex compiling_;
  std::map<Form, Function> functions_;
  std::map<Form, Error> refusals_;  // so that only a form's first call waits for the compiler
  std::mutex mutex_;
  std::multimap<Queue, std::unique_ptr<Lane>> idle_;
  std::map<ProductSizes, std::optional<Prediction>> predictions_;
};

}  // namespace kernelc::blas
