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

  void pack(double* to) const {
    for (int64_t run = 0; run < count_; ++run) std::copy_n(runs_.at(run, 0), length_, to + run * length_);
  }
  void unpack(const double* from) const {
    for (int64_t run = 0; run < count_; ++run) std::copy_n(from + run * length_, length_, runs_.at(run, 0));
  }

  void upload(const Device& device, double* to) const {
    if (has_no_gaps()) return device.upload(to, runs_.data, doubles() * sizeof(double));
    std::vector<double> packed(doubles());
    pack(packed.data());
    device.upload(to, packed.data(), doubles() * sizeof(double));
  }

  // With `is_atomic`, a failure leaves the matrix as it was.
  void download(const Device& device, const double* from, bool is_atomic) const {
    if (has_no_gaps() && !is_atomic) return device.download(runs_.data, from, doubles() * sizeof(double));
    std::vector<double> packed(doubles());
    device.download(packed.data(), from, doubles() * sizeof(double));
    unpack(packed.data());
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

// Calls launch(part, writes) for each part. One that lacks memory is cut, if its pieces can start afresh.
template <class Launch>
void in_parts_that_fit(Work& work, const Launch& launch) {
  // A triangle is worked out as a square, so a large one is cut first.
  constexpr int64_t kLargestTriangle = 256;
  while (!work.parts.empty()) {
    const Product part = work.parts.back();
    bool writes = false;
    try {
      if (part.part == Part::kAll || part.n <= kLargestTriangle) {
        launch(part, writes);
        work.has_written = true;
        work.parts.pop_back();
        continue;
      }
    } catch (const Error& error) {
      // Any kernel of a call may be the one that the driver has no memory to start. Other errors refuse the call.
      const bool has_written =
          writes && (error.code() == KC_ERROR_FAILED || error.code() == KC_ERROR_OUT_OF_MEMORY);
      work.has_written = work.has_written || has_written;
      if (!lacks_memory(error, part) || (has_written && part.reads_c())) throw;
    }
    const std::vector<Product> pieces = part.pieces();
    // So that the part is not lost if memory runs out here.
    work.parts.reserve(work.parts.size() + pieces.size());
    work.parts.pop_back();
    work.parts.insert(work.parts.end(), pieces.rbegin(), pieces.rend());
  }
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

const Function& Engine::function_for(const Form& form) {
  const std::scoped_lock lock(compiling_);
  if (!functions_.contains(form)) {
    const CompileOptions options{.source = form.source(),
                                 .source_name = "blas.ir",
                                 .architectures = {device_.architecture()},
                                 .on_demand = true};
    functions_.emplace(form, Function(compile(context_, options), device_));
  }
  return functions_.at(form);
}

Instance& Engine::instance_for(Lane& lane, const Form& form) {
  if (const auto known = lane.instances.find(form); known != lane.instances.end()) return known->second;
  return lane.instances.emplace(form, Instance(function_for(form))).first->second;
}

// The size that an instance asks for takes no account of a GPU's free memory, but a product is tiled to fit in
// less.
size_t Engine::grown_toward(Buffer& buffer, size_t bytes) const {
  constexpr size_t kEnoughForAnyProduct = size_t{64} << 20;
  for (;; bytes = std::max(bytes / 2, kEnoughForAnyProduct)) {
    try {
      grown(buffer, bytes);
      return bytes;
    } catch (const Error& error) {
      if (error.code() != KC_ERROR_OUT_OF_MEMORY || bytes <= kEnoughForAnyProduct) throw;
    }
  }
}

void* Engine::grown(Buffer& buffer, size_t bytes) const {
  if (bytes > buffer.bytes) {
    buffer = {};
    buffer = {device_.allocate(bytes), bytes};
  }
  return buffer.memory.get();
}

void Engine::launch(Lane& lane, const Product& product, void* stream, bool& writes) {
  const Values values(product, device_.location());
  Instance& instance = instance_for(lane, values.form());
  const size_t wanted = instance.workspace_size(values.arguments());
  const size_t bytes = grown_toward(lane.workspace, wanted);
  // Throws if that is too little. The launch would too, but its error doesn't tell that c is untouched.
  if (bytes < wanted) Instance(function_for(values.form()), bytes).workspace_size(values.arguments());
  writes = true;
  instance.launch(values.arguments(), values.results(), stream, lane.workspace.memory.get(), bytes);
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
  bool writes_copy = false;
  launch(lane, on_device, nullptr, writes_copy);
  c.download(device_, on_device.c.data, on_host.reads_c());
}

void Engine::queue(Work& on_device, void* stream) {
  const std::shared_ptr<Lane> lane = take_lane(stream);
  in_parts_that_fit(on_device, [&](const Product& part, bool& writes) { launch(*lane, part, stream, writes); });
}

void Engine::run(Work& on_host) {
  const std::shared_ptr<Lane> lane = take_lane(nullptr);
  in_parts_that_fit(on_host, [&](const Product& part, bool& /*writes*/) {
    if (part.part == Part::kAll) return run_rectangle(*lane, part);
    run_triangle(*lane, part);
  });
}

void Engine::run_rectangle(Lane& lane, const Product& on_host) {
  if (device_.location().device_type != kDLCPU) return launch_on_copies(lane, on_host);
  const Packed c(on_host.c, on_host.m, on_host.n, on_host.width);
  auto* const saved =
      on_host.reads_c() ? static_cast<double*>(grown(lane.copies, c.doubles() * sizeof(double))) : nullptr;
  if (saved != nullptr) c.pack(saved);
  try {
    bool writes = false;
    launch(lane, on_host, nullptr, writes);
    device_.synchronize();
  } catch (...) {
    if (saved != nullptr) c.unpack(saved);
    throw;
  }
}

// As a square, on a copy.
void Engine::run_triangle(Lane& lane, const Product& on_host) {
  const int64_t n = on_host.n;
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
  run_rectangle(lane, square);
  copy_triangle(square.c, on_host.c);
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
    if (const auto half = predict(product.block(0, 0, product.m, product.n).pieces().back()))
      prediction = {2 * half->best, 2 * half->native};
  }
  const std::scoped_lock lock(mutex_);
  if (predictions_.size() == kMostRemembered) predictions_.clear();
  return predictions_[key] = prediction;
}

}  // namespace kernelc::blas
