#include "bindings/blas/engine.hpp"

#include <algorithm>
#include <cmath>
#include <kernelc/compiler.hpp>
#include <nlohmann/json.hpp>

#include "bindings/blas/copies.hpp"

namespace kernelc::blas {
namespace {

constexpr DLDataType kF64{kDLFloat, 64, 1};
constexpr DLDataType kComplexF64{kDLComplex, 128, 1};
constexpr DLDataType kI32{kDLInt, 32, 1};

// A call's arguments and results, in the order that Form gives.
class Values {
 public:
  Values(const Call& given, DLDevice place)
      // The programs' intermediates are row-major, and are best added to a c that is too.
      : call_(given.is_product() && given.kind != Kind::kDot && given.c.column_stride != given.width
                  ? given.transposed()
                  : given),
        form_(call_),
        place_(place),
        integers_shape_{call_.batches, call_.pivot_count()} {
    const kc_value pivots = tensor_value({call_.pivots.data, place, 2, kI32, integers_shape_.data()});
    arguments_.push_back(matrix(0, call_.a));
    if (form_.factors) {
      results_.push_back(arguments_.back());
      if (form_.kind == Kind::kLu) results_.push_back(pivots);
      results_.push_back(tensor_value({call_.status.data, place, 1, kI32, integers_shape_.data()}));
    }
    if (form_.has_b) arguments_.push_back(matrix(1, call_.b));
    if (form_.has_c) results_.push_back(arguments_.emplace_back(matrix(2, call_.c)));
    if (form_.kind == Kind::kLu && !form_.factors) arguments_.push_back(pivots);
    add_scalar(call_.alpha, form_.alpha);
    add_scalar(call_.beta, form_.beta);
  }
  Values(const Values&) = delete;

  const Form& form() const { return form_; }
  Instance::Values arguments() const { return arguments_; }
  Instance::Values results() const { return results_; }

 private:
  kc_value matrix(int index, const Matrix& given) {
    const int width = call_.width;
    shapes_[index] = {call_.batches, given.rows, given.columns};
    strides_[index] = {given.batch_stride / width, given.row_stride / width, given.column_stride / width};
    return tensor_value(
        {given.data, place_, 3, width == 1 ? kF64 : kComplexF64, shapes_[index].data(), strides_[index].data()});
  }

  void add_scalar(const Scalar& scalar, Multiplier multiplier) {
    const bool on_device = call_.has_scalars_on_device;
    for (int part = 0; part < parts_of(multiplier); ++part) {
      arguments_.push_back(tensor_value(
          {const_cast<double*>(scalar.data + part), on_device ? place_ : DLDevice{kDLCPU, 0}, 0, kF64}));
      if (!on_device) arguments_.back().kind = KC_VALUE_SCALAR;
    }
  }

  Call call_;
  Form form_;
  DLDevice place_;
  std::array<int64_t, 2> integers_shape_;
  std::array<int64_t, 3> shapes_[3];
  std::array<int64_t, 3> strides_[3];
  std::vector<kc_value> arguments_;
  std::vector<kc_value> results_;
};

// Calls launch(part, writes) for each part. One that lacks memory is cut, if its pieces can start afresh.
template <class Launch>
void in_parts_that_fit(Work& work, const Launch& launch) {
  while (!work.parts.empty()) {
    const Call part = work.parts.back();
    bool writes = false;
    try {
      launch(part, writes);
      work.has_written = true;
      work.parts.pop_back();
    } catch (const Error& error) {
      // Any kernel of a call may be the one that the driver has no memory to start. Other errors refuse the call.
      const bool lacks_memory = error.code() == KC_ERROR_OUT_OF_MEMORY;
      const bool has_written = writes && (lacks_memory || error.code() == KC_ERROR_FAILED);
      work.has_written = work.has_written || has_written;
      const std::vector<Call> pieces = part.pieces();
      if (!lacks_memory || pieces.empty() || (has_written && part.reads_its_output())) throw;
      // So that the part is not lost if memory runs out here.
      work.parts.reserve(work.parts.size() + pieces.size());
      work.parts.pop_back();
      work.parts.insert(work.parts.end(), pieces.rbegin(), pieces.rend());
    }
  }
}

// It has no data.
Call product_of(const ProductSizes& sizes) {
  static constexpr double kOne = 1;
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return Matrix{{}, nullptr, rows, columns, columns * sizes.width, sizes.width, rows * columns * sizes.width};
  };
  return {Kind::kProduct,           sizes.width, sizes.batches, matrix(sizes.m, sizes.k), matrix(sizes.k, sizes.n),
          matrix(sizes.m, sizes.n), {&kOne},     {&kOne}};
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
  if (const auto known = functions_.find(form); known != functions_.end()) return known->second;
  if (const auto known = refusals_.find(form); known != refusals_.end()) throw Error(known->second);
  const CompileOptions options{.source = form.source(),
                               .source_name = "blas.ir",
                               .architectures = {device_.architecture()},
                               .on_demand = true};
  try {
    return functions_.emplace(form, Function(compile(context_, options), device_)).first->second;
  } catch (const Error& error) {
    if (error.code() != KC_ERROR_OUT_OF_MEMORY) refusals_.emplace(form, error);
    throw;
  }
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

void Engine::launch(Lane& lane, const Call& call, void* stream, bool& writes) {
  const Values values(call, device_.location());
  Instance& instance = instance_for(lane, values.form());
  const size_t wanted = instance.workspace_size(values.arguments());
  const size_t bytes = grown_toward(lane.workspace, wanted);
  // Throws if that is too little. The launch would too, but its error doesn't tell that c is untouched.
  if (bytes < wanted) Instance(function_for(values.form()), bytes).workspace_size(values.arguments());
  writes = true;
  instance.launch(values.arguments(), values.results(), stream, lane.workspace.memory.get(), bytes);
}

void Engine::queue(Work& on_device, void* stream) {
  const std::shared_ptr<Lane> lane = take_lane(stream);
  in_parts_that_fit(on_device, [&](const Call& part, bool& writes) { launch(*lane, part, stream, writes); });
}

void Engine::run(Work& on_host) {
  const std::shared_ptr<Lane> lane = take_lane(nullptr);
  in_parts_that_fit(on_host, [&](const Call& part, bool& /*writes*/) {
    const Copies copies(device_, part);
    auto* const memory = static_cast<double*>(grown(lane->copies, copies.bytes()));
    bool writes_copy = false;
    launch(*lane, copies.upload(memory), nullptr, writes_copy);
    copies.download(memory);
  });
}

std::optional<Prediction> Engine::predict(const ProductSizes& sizes) {
  constexpr size_t kMostRemembered = 4096;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = predictions_.find(sizes); known != predictions_.end()) return known->second;
  }
  const Call product = product_of(sizes);
  std::optional<Prediction> prediction;
  try {
    const Values values(product, device_.location());
    prediction = read_prediction(instance_for(*take_lane(nullptr), values.form()).preview(values.arguments()));
  } catch (const Error& error) {
    const std::vector<Call> halves = product.pieces();
    if (error.code() != KC_ERROR_OUT_OF_MEMORY || halves.empty()) throw;
    const Call& larger = halves.back();
    if (const auto half = predict({sizes.width, larger.batches, larger.c.rows, larger.c.columns, sizes.k}))
      prediction = {2 * half->best, 2 * half->native};
  }
  const std::scoped_lock lock(mutex_);
  if (predictions_.size() == kMostRemembered) predictions_.clear();
  return predictions_[sizes] = prediction;
}

}  // namespace kernelc::blas
