// Runs products on one device, for any number of threads and streams.
#pragma once

#include <kernelc/kernelc.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "bindings/blas/programs.hpp"
#include "bindings/blas/work.hpp"

namespace kernelc::blas {

// The cost model's seconds for a product.
struct Prediction {
  double best;
  double native;
};

class Engine {
 public:
  Engine(Context context, Device device) : context_(std::move(context)), device_(std::move(device)) {}

  const Device& device() const { return device_; }
  // Nothing if the device has only one way to run it.
  std::optional<Prediction> predict(const Product& product);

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
  // `writes` is set once c may have been touched.
  void launch(Lane& lane, const Product& product, void* stream, bool& writes);
  // Gives the size that it got.
  size_t grown_toward(Buffer& buffer, size_t bytes) const;
  // If one of these three throws, a c that the result depends on is as it was.
  void launch_on_copies(Lane& lane, const Product& on_host);
  void run_rectangle(Lane& lane, const Product& on_host);
  void run_triangle(Lane& lane, const Product& on_host);

  Context context_;
  Device device_;
  std::mutex compiling_;
  std::map<Form, Function> functions_;
  std::mutex mutex_;
  std::multimap<Queue, std::unique_ptr<Lane>> idle_;
  std::map<std::array<int64_t, 5>, std::optional<Prediction>> predictions_;
};

}  // namespace kernelc::blas
