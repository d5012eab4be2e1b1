// Serves a model that kernelc.torch.export wrote, with no Python and no compiler. It binds the checkpoint's weights
// by name, and prints the embedding of one sequence of tokens. examples/export_encoder.py makes such a model.
//
//     example-model encoder.kcb encoder.safetensors 101 7592 2088 102
#include <array>
#include <cstdio>
#include <deque>
#include <fstream>
#include <kernelc/kernelc.hpp>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

namespace {

constexpr DLDataType kF32{kDLFloat, 32, 1};
constexpr DLDataType kI64{kDLInt, 64, 1};

std::string contents_of(const char* path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(std::string(path) + " can't be read");
  return (std::ostringstream() << file.rdbuf()).str();
}

// Tensors in the device's memory, which last as long as this does.
class Tensors {
 public:
  explicit Tensors(kernelc::Device device) : device_(std::move(device)) {}

  kc_value allocate(DLDataType type, std::vector<int64_t> shape) {
    Held& held = held_.emplace_back(Held{std::move(shape), nullptr});
    DLTensor tensor{nullptr, device_.location(), static_cast<int32_t>(held.shape.size()), type, held.shape.data()};
    held.memory = device_.allocate(bytes_of(tensor));
    tensor.data = held.memory.get();
    return kernelc::tensor_value(tensor);
  }

  kc_value upload(DLDataType type, std::vector<int64_t> shape, std::string_view data) {
    const kc_value value = allocate(type, std::move(shape));
    if (data.size() != bytes_of(value.tensor)) throw std::runtime_error("a tensor's data don't fit its shape");
    device_.upload(value.tensor.data, data.data(), data.size());
    return value;
  }

  static size_t bytes_of(const DLTensor& tensor) {
    size_t bytes = tensor.dtype.bits / 8;
    for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
    return bytes;
  }

 private:
  struct Held {
    std::vector<int64_t> shape;
    std::shared_ptr<void> memory;
  };

  kernelc::Device device_;
  std::deque<Held> held_;
};

// A .safetensors file is the length of a JSON header, that header, and the data.
void bind_weights(kernelc::Instance& instance, Tensors& tensors, std::string_view checkpoint) {
  const std::map<std::string, DLDataType> types{
      {"F32", kF32}, {"F16", {kDLFloat, 16, 1}}, {"BF16", {kDLBfloat, 16, 1}}, {"I64", kI64}};
  uint64_t length = 0;
  checkpoint.copy(reinterpret_cast<char*>(&length), sizeof length);
  nlohmann::json header = nlohmann::json::parse(checkpoint.substr(sizeof length, length));
  header.erase("__metadata__");
  for (const auto& [name, entry] : header.items()) {
    const auto [begin, end] = entry.at("data_offsets").get<std::pair<size_t, size_t>>();
    kc_value weight = tensors.upload(types.at(entry.at("dtype")), entry.at("shape"),
                                     checkpoint.substr(sizeof length + length + begin, end - begin));
    weight.name = name.c_str();
    instance.bind(weight);
  }
}

void run(const char* bundle, const char* checkpoint, const std::vector<int64_t>& tokens) {
  const kernelc::Context context;
  const kernelc::Device device(context);
  Tensors tensors(device);
  kernelc::Instance instance(kernelc::Function(kernelc::Program(context, contents_of(bundle), bundle), device));
  bind_weights(instance, tensors, contents_of(checkpoint));

  const auto row = [&](const std::vector<int64_t>& values) {
    return tensors.upload(kI64, {1, std::ssize(values)},
                          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)});
  };
  const std::array arguments{row(tokens), row(std::vector<int64_t>(tokens.size(), 1))};
  const std::array results{tensors.allocate(kF32, instance.result_shape(arguments, 0))};
  instance.launch(arguments, results);
  instance.check_status();  // A token outside the vocabulary shows here.

  std::vector<float> embedding(Tensors::bytes_of(results[0].tensor) / sizeof(float));
  device.download(embedding.data(), results[0].tensor.data, embedding.size() * sizeof(float));
  for (const float value : embedding) std::printf("%.9g\n", value);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: example-model BUNDLE CHECKPOINT TOKEN...");
  std::vector<int64_t> tokens;
  for (const char* word : std::span(argv + 3, argv + argc)) tokens.push_back(std::stoll(word));
  run(argv[1], argv[2], tokens);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "error: %s\n", failure.what());
  return 1;
}
