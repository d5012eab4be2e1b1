#include "bindings/blas/engine.hpp"

#include <algorithm>
#include <cmath>
#include <kernelc/compiler.hpp>
#include <nlohmann/json.hpp>

namespace kernelc::blas {
namespace {

constexpr DLDataType kF64{kDLFloat, 64, 1};

// A product's values, in the order that Form gives.
class Values {
 public:
  Values(const Product& given, DLDevice place)
      // The programs' intermediates are row-major, and are best added to a c that is too.
      : product_(given.c.column_stride == given.width ? given : given.transposed()), place_(place) {
    add_matrix(0, product_.a, product_.m, product_.k);
    add_matrix(1, product_.b, product_.k, product_.n);
    add_matrix(2, product_.c, product_.m, product_.n);
    if (form().direct) return;
    for (const double* scalar : {product_.alpha, product_.beta}) {
      for (int part = 0; part < product_.width; ++part) {
        const bool on_device = product_.has_scalars_on_device;
        all_.push_back(
            tensor_value({const_cast<double*>(scalar + part), on_device ? place : DLDevice{kDLCPU, 0}, 0, kF64}));
        if (!on_device) all_.back().kind = KC_VALUE_SCALAR;
      }
    }
  }
  Values(const Values&) = delete;

  Form form() const { return Form(product_); }
  Instance::Values arguments() const { return all_; }
  Instance::Values results() const { return arguments().subspan(size_t{2} * product_.width, product_.width); }

 private:
  void add_matrix(int index, const Matrix& matrix, int64_t rows, int64_t columns) {
    shapes_[index] = {product_.batches, rows, columns};
    strides_[index] = {matrix.batch_stride, matrix.row_stride, matrix.column_stride};
    for (int part = 0; part < product_.width; ++part)
      all_.push_back(tensor_value(
          {matrix.data, place_, 3, kF64, shapes_[index].data(), strides_[index].data(), part * sizeof(double)}));
  }

  Product product_;
  DLDevice place_;
  std::array<int64_t, 3> shapes_[3];
  std::array<int64_t, 3> strides_[3];
  std::vector<kc_value> all_;
};

// A host's matrix without the gaps that its leading dimension leaves.
class Packed {
 public:
  Packed(const Matrix& matrix, int64_t rows, int64_t columns, int width)
      : by_rows_(matrix.column_stride == width),
        runs_(by_rows_ ? matrix : matrix.transposed()),
        count_(by_rows_ ? rows : columns),
        length_((by_rows_ ? columns : rows) * width) {}

  int64_t doubles() const { return count_ * length_; }
  Matrix at(double* memory) const {
    const Matrix packed{memory, length_, runs_.column_stride, 0, runs_.conjugate};
    return by_rows_ ? packed : packed.transposed();
  }

  void upload(const Device& device, double* to) const {
    if (has_no_gaps()) return device.upload(to, runs_.data, doubles() * sizeof(double));
    std::vector<double> packed(doubles());
    for (int64_t run = 0; run < count_; ++run)
      std::copy_n(runs_.at(run, 0), length_, packed.data() + run * length_);
    device.upload(to, packed.data(), doubles() * sizeof(double));
  }

  void download(const Device& device, const double* from) const {
    if (has_no_gaps()) return device.download(runs_.data, from, doubles() * sizeof(double));
    std::vector<double> packed(doubles());
    device.download(packed.data(), from, doubles() * sizeof(double));
    for (int64_t run = 0; run < count_; ++run)
      std::copy_n(packed.data() + run * length_, length_, runs_.at(run, 0));
  }

 private:
  bool has_no_gaps() const { return runs_.row_stride == length_ || doubles() == 0; }

  bool by_rows_;
  Matrix runs_;
  int64_t count_;
  int64_t length_;
};

bool lacks_memory(const Error& error, const Product& product) {
  return error.code() == KC_ERROR_OUT_OF_MEMORY && std::max({product.batches, product.m, product.n}) > 1;
}

// Memory is found to be short before anything is written, so the halves can start afresh.
template <class Launch>
void in_parts_that_fit(const Product& product, bool& changed_c, const Launch& launch) {
  try {
    launch(product);
    changed_c = true;
    return;
  } catch (const Error& error) {
    changed_c = changed_c || error.code() == KC_ERROR_FAILED;
    if (!lacks_memory(error, product)) throw;
  }
  const auto [first, second] = product.halves();
  in_parts_that_fit(first, changed_c, launch);
  in_parts_that_fit(second, changed_c, launch);
}

std::optional<Prediction> read_prediction(const std::string& preview) {
  const auto json = nlohmann::json::parse(preview);
  if (json.at("choices").empty()) return std::nullopt;
  const nlohmann::json& choice = json.at("choices").back();
  Prediction prediction{INFINITY, INFINITY};
  for (const nlohmann::json& alternative : choice.at("alternatives")) {
    if (alternative.at("seconds").is_null()) continue;
    if (alternative.at("label") == choice.at("taken")) prediction.best = alternative.at("seconds");
    if (alternative.at("label") == "native") prediction.native = alternative.at("seconds");
  }
  return prediction;
}

}  // namespace

std::shared_ptr<Engine::Lane> Engine::take_lane(void* stream) {
  // CUDA's handle for "this thread's stream" names another stream on each thread.
  constexpr uintptr_t kPerThreadStream = 2;
  const Queue queue{stream, reinterpret_cast<uintptr_t>(stream) == kPerThreadStream ? std::this_thread::get_id()
                                                                                    : std::thread::id()};
  const std::scoped_lock lock(mutex_);
  auto idle = idle_.extract(queue);
  return {idle ? idle.mapped().release() : new Lane, [this, queue](Lane* lane) {
            const std::scoped_lock returning(mutex_);
            idle_.emplace(queue, lane);
          }};
}

Instance& Engine::instance_for(Lane& lane, const Form& form) {
  if (const auto known = lane.instances.find(form); known != lane.instances.end()) return known->second;
  const std::scoped_lock lock(compiling_);
  if (!functions_.contains(form)) {
    const CompileOptions options{
        .source = form.source(), .source_name = "blas.ir", .architectures = {device_.architecture()}};
    functions_.emplace(form, Function(compile(context_, options), device_));
  }
  return lane.instances.emplace(form, Instance(functions_.at(form))).first->second;
}

void* Engine::grown(Buffer& buffer, size_t bytes) const {
  if (bytes > buffer.bytes) {
    buffer = {};
    buffer = {device_.allocate(bytes), bytes};
  }
  return buffer.memory.get();
}

void Engine::launch(Lane& lane, const Product& product, void* stream) {
  const Values values(product, device_.location());
  Instance& instance = instance_for(lane, values.form());
  const size_t bytes = instance.workspace_size(values.arguments());
  instance.launch(values.arguments(), values.results(), stream, grown(lane.workspace, bytes), bytes);
}

void Engine::launch_on_copies(Lane& lane, const Product& on_host) {
  const Packed a(on_host.a, on_host.m, on_host.k, on_host.width);
  const Packed b(on_host.b, on_host.k, on_host.n, on_host.width);
  const Packed c(on_host.c, on_host.m, on_host.n, on_host.width);
  auto* memory =
      static_cast<double*>(grown(lane.copies, (a.doubles() + b.doubles() + c.doubles()) * sizeof(double)));
  Product on_device = on_host;
  on_device.a = a.at(memory);
  on_device.b = b.at(memory + a.doubles());
  on_device.c = c.at(memory + a.doubles() + b.doubles());
  a.upload(device_, on_device.a.data);
  b.upload(device_, on_device.b.data);
  if (on_host.reads_c()) c.upload(device_, on_device.c.data);
  launch(lane, on_device, nullptr);
  c.download(device_, on_device.c.data);
}

void Engine::queue(const Product& on_device, void* stream, bool& changed_c) {
  const std::shared_ptr<Lane> lane = take_lane(stream);
  in_parts_that_fit(on_device, changed_c, [&](const Product& part) { launch(*lane, part, stream); });
}

void Engine::run(const Product& on_host, bool& changed_c) {
  if (on_host.part != Part::kAll) return run_triangle(on_host, changed_c);
  if (device_.location().device_type == kDLCPU) {
    queue(on_host, nullptr, changed_c);
    return device_.synchronize();
  }
  const std::shared_ptr<Lane> lane = take_lane(nullptr);
  in_parts_that_fit(on_host, changed_c, [&](const Product& part) { launch_on_copies(*lane, part); });
}

// A triangle is a rectangle and two smaller triangles. A small one is worked out as a square, on a copy.
void Engine::run_triangle(const Product& on_host, bool& changed_c) {
  constexpr int64_t kLargestSquare = 256;
  const int64_t n = on_host.n;
  if (n > kLargestSquare) {
    const int64_t half = n / 2;
    run(on_host.part == Part::kUpper ? on_host.block(0, half, half, n - half)
                                     : on_host.block(half, 0, n - half, half),
        changed_c);
    for (Product corner : {on_host.block(0, 0, half, half), on_host.block(half, half, n - half, n - half)}) {
      corner.part = on_host.part;
      run_triangle(corner, changed_c);
    }
    return;
  }
  std::vector<double> entries(n * n);
  Product square = on_host.block(0, 0, n, n);
  square.c = {entries.data(), 1, n};
  const auto copy_triangle = [&](const Matrix& from, const Matrix& to) {
    for (int64_t column = 0; column < n; ++column) {
      for (int64_t row = 0; row < n; ++row) {
        if (on_host.holds(row, column)) *to.at(row, column) = *from.at(row, column);
      }
    }
  };
  if (on_host.reads_c()) copy_triangle(on_host.c, square.c);
  bool changed_copy = false;
  run(square, changed_copy);
  copy_triangle(square.c, on_host.c);
  changed_c = true;
}

std::optional<Prediction> Engine::predict(const Product& product) {
  constexpr size_t kMostRemembered = 4096;
  const std::array<int64_t, 5> key{product.width, product.batches, product.m, product.n, product.k};
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = predictions_.find(key); known != predictions_.end()) return known->second;
  }
  std::optional<Prediction> prediction;
  try {
    const Values values(product, device_.location());
    prediction = read_prediction(instance_for(*take_lane(nullptr), values.form()).preview(values.arguments()));
  } catch (const Error& error) {
    if (!lacks_memory(error, product)) throw;
    if (const auto half = predict(product.halves().second)) prediction = {2 * half->best, 2 * half->native};
  }
  const std::scoped_lock lock(mutex_);
  if (predictions_.size() == kMostRemembered) predictions_.clear();
  return predictions_[key] = prediction;
}

}  // namespace kernelc::blas
