// Element-wise chains through the C API on one thread, compiled and interpreted, beside the same loops from the C++
// compiler. Times are the thread's own, in nanoseconds for each element.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <ctime>
#include <random>

#include "bench/exprs/loops.hpp"
#include "bench/gemm_program.hpp"
#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::bench {
namespace {

using loops::kColumns;

// Tensors of f32 take 64 KiB, and 32 MiB.
constexpr int64_t kRowsInCache = 64;
constexpr int64_t kRowsInMemory = 32768;
constexpr int64_t kElementsInARound = int64_t{1} << 22;
constexpr int kRounds = 7;

enum class Element { kF32, kF64, kBf16, kI64 };

struct Argument {
  const char* name;
  Element element = Element::kF32;
  bool is_row = false;  // and broadcast to the others
};

struct Chain {
  const char* name;
  loops::Loop* loop;
  std::vector<Argument> arguments;
  // Its results are %y0 and on, of the first argument's type !t. !f is that shape of f32, !i of i64 and !b of i1.
  std::string body;
  int results = 1;
  int64_t columns = kColumns;
};

std::string constants(std::initializer_list<std::pair<const char*, const char*>> values) {
  std::string text;
  for (const auto& [name, value] : values)
    text += fmt::format("%{} = arith.constant dense<{}> : !f\n", name, value);
  return text;
}

std::string polynomial_body() {
  std::string text;
  for (int term = 1; term <= loops::kDegree; ++term) {
    text += fmt::format("%c{0} = arith.constant dense<{1:.17e}> : !t\n%{2} = math.fma %{3}, %x, %c{0} : !t\n", term,
                        1.0 / term, term == loops::kDegree ? "y0" : fmt::format("s{}", term),
                        term == 1 ? "x" : fmt::format("s{}", term - 1));
  }
  return text;
}

std::vector<Chain> chains() {
  using enum Element;
  const std::string gelu_start = constants({{"half", "0.5"}, {"one", "1.0"}}) + "%s = arith.addf %x, %bias : !f\n";
  const std::string gelu_end = R"(%p = arith.addf %e, %one : !f
    %h = arith.mulf %s, %half : !f
    %y0 = arith.mulf %h, %p : !f)";
  const std::string silu = constants({{"one", "1.0"}}) + R"(%n = arith.negf %x : !f
    %e = math.exp %n : !f
    %d = arith.addf %e, %one : !f
    %silu = arith.divf %x, %d : !f
  )";
  const std::string scale_shift = R"(%a = arith.mulf %x, %scale : !t
    %b = arith.addf %a, %shift : !t
  )";
  return {
      {"gelu_erf",
       loops::gelu_erf,
       {{"x"}, {"bias", kF32, true}},
       gelu_start + constants({{"k", "0.70710678"}}) + R"(
        %a = arith.mulf %s, %k : !f
        %e = math.erf %a : !f
      )" + gelu_end},
      {"gelu_tanh",
       loops::gelu_tanh,
       {{"x"}, {"bias", kF32, true}},
       gelu_start + constants({{"k", "0.79788456"}, {"c", "0.044715"}}) + R"(
        %square = arith.mulf %s, %s : !f
        %cube = arith.mulf %square, %s : !f
        %a = arith.mulf %cube, %c : !f
        %b = arith.addf %s, %a : !f
        %inner = arith.mulf %b, %k : !f
        %e = math.tanh %inner : !f
      )" + gelu_end},
      {"silu_gate", loops::silu_gate, {{"x"}, {"up"}}, silu + "%y0 = arith.mulf %silu, %up : !f"},
      {"rotary_concat",
       loops::rotary,
       {{"x"}, {"cos"}, {"sin"}},
       R"(
        %low = tensor.extract_slice %x[0, 0] [ROWS, 32] [1, 1] : !t to tensor<ROWSx32xf32>
        %high = tensor.extract_slice %x[0, 32] [ROWS, 32] [1, 1] : !t to tensor<ROWSx32xf32>
        %minus = arith.negf %high : tensor<ROWSx32xf32>
        %turned = tensor.concat dim(1) %minus, %low : (tensor<ROWSx32xf32>, tensor<ROWSx32xf32>) -> !t
        %a = arith.mulf %x, %cos : !t
        %b = arith.mulf %turned, %sin : !t
        %y0 = arith.addf %a, %b : !t)",
       1,
       loops::kHeadSize},
      {"rotary_roll",
       loops::rotary,
       {{"x"}, {"cos"}, {"sin"}},
       R"(
        %half = arith.constant dense<32> : !i
        %column = kc.iota {axis = 1} : () -> !i
        %is_low = arith.cmpi slt, %column, %half : !i
        %rolled = kc.roll %x {shifts = [32], axes = [1]} : (!t) -> !t
        %minus = arith.negf %rolled : !t
        %turned = arith.select %is_low, %minus, %rolled : !b, !t
        %a = arith.mulf %x, %cos : !t
        %b = arith.mulf %turned, %sin : !t
        %y0 = arith.addf %a, %b : !t)",
       1,
       loops::kHeadSize},
      {"batch_norm_relu",
       loops::batch_norm,
       {{"x"}, {"scale", kF32, true}, {"shift", kF32, true}, {"residual"}},
       scale_shift + constants({{"zero", "0.0"}}) + R"(
        %c = arith.addf %b, %residual : !f
        %y0 = arith.maximumf %c, %zero : !f)"},
      {"bf16_silu_gate",
       loops::bf16_silu_gate,
       {{"gate", kBf16}, {"up", kBf16}},
       "%x = arith.extf %gate : !t to !f\n" + silu + R"(
        %narrow = arith.truncf %silu : !f to !t
        %y0 = arith.mulf %narrow, %up : !t)"},
      {"bf16_scale_shift",
       loops::bf16_scale_shift,
       {{"x", kBf16}, {"scale", kBf16, true}, {"shift", kBf16, true}, {"residual", kBf16}},
       scale_shift + "%y0 = arith.addf %b, %residual : !t"},
      {"integer_mask",
       loops::integer_mask,
       {{"x"}, {"kept", kI64, true}},
       constants({{"scale", "0.125"}, {"hidden", "-1.0e30"}}) + R"(
        %zero = arith.constant dense<0> : !i
        %row = kc.iota {axis = 0} : () -> !i
        %column = kc.iota {axis = 1} : () -> !i
        %is_past = arith.cmpi sle, %column, %row : !i
        %is_kept = arith.cmpi ne, %kept, %zero : !i
        %is_seen = arith.andi %is_past, %is_kept : !b
        %score = arith.mulf %x, %scale : !f
        %y0 = arith.select %is_seen, %score, %hidden : !b, !f)"},
      {"adam",
       loops::adam,
       {{"p"}, {"g"}, {"m"}, {"v"}},
       constants({{"b1", "0.9"},
                  {"r1", "0.1"},
                  {"b2", "0.999"},
                  {"r2", "0.001"},
                  {"decay", "0.9999"},
                  {"eps", "1.0e-8"}}) +
           R"(
        %m1 = arith.mulf %m, %b1 : !f
        %m2 = arith.mulf %g, %r1 : !f
        %y1 = arith.addf %m1, %m2 : !f
        %size = math.absf %v : !f
        %v1 = arith.mulf %size, %b2 : !f
        %gg = arith.mulf %g, %g : !f
        %v2 = arith.mulf %gg, %r2 : !f
        %y2 = arith.addf %v1, %v2 : !f
        %root = math.sqrt %y2 : !f
        %below = arith.addf %root, %eps : !f
        %above = arith.mulf %y1, %r2 : !f
        %step = arith.divf %above, %below : !f
        %kept = arith.mulf %p, %decay : !f
        %y0 = arith.subf %kept, %step : !f)",
       3},
      {"f64_polynomial", loops::polynomial, {{"x", kF64}}, polynomial_body()},
  };
}

std::string source_of(const Chain& chain, int64_t rows) {
  constexpr const char* kNames[] = {"f32", "f64", "bf16", "i64"};
  const auto whole = [&](const char* element) {
    return fmt::format("tensor<{}x{}x{}>", rows, chain.columns, element);
  };
  std::vector<std::string> arguments;
  std::string body;
  for (const auto& [name, element, is_row] : chain.arguments) {
    const char* type = kNames[static_cast<int>(element)];
    const std::string row = fmt::format("tensor<{}x{}>", chain.columns, type);
    arguments.push_back(is_row ? fmt::format("%{}_row: {}", name, row) : fmt::format("%{}: {}", name, whole(type)));
    if (is_row) body += fmt::format("%{0} = kc.broadcast %{0}_row : ({1}) -> {2}\n", name, row, whole(type));
  }
  body += chain.body;
  for (size_t at = 0; (at = body.find("ROWS")) != std::string::npos;) body.replace(at, 4, std::to_string(rows));
  std::vector<std::string> results(chain.results);
  for (int i = 0; i < chain.results; ++i) results[i] = fmt::format("%y{}", i);
  return fmt::format(
      "!t = {0}\n!f = {1}\n!i = {2}\n!b = {3}\nfunc.func @chain({4}) -> ({5}) {{\n{6}\nreturn {7} : {5}\n}}",
      whole(kNames[static_cast<int>(chain.arguments[0].element)]), whole("f32"), whole("i64"), whole("i1"),
      fmt::join(arguments, ", "), fmt::format("{}", fmt::join(std::vector<std::string>(chain.results, "!t"), ", ")),
      body, fmt::join(results, ", "));
}

class Tensor {
 public:
  Tensor(const Device& device, Element element, std::vector<int64_t> shape)
      : element_(element), shape_(std::move(shape)), memory_(device.allocate(count() * type().bits / 8)) {}

  void* data() const { return memory_.get(); }
  int64_t count() const { return shape_.size() == 1 ? shape_[0] : shape_[0] * shape_[1]; }
  kc_value value() {
    return tensor_value({data(), {kDLCPU, 0}, static_cast<int32_t>(shape_.size()), type(), shape_.data()});
  }

  void randomize(std::minstd_rand& engine) const {
    for (int64_t i = 0; i < count(); ++i) {
      const float x = std::uniform_real_distribution(-3.0F, 3.0F)(engine);
      if (element_ == Element::kF32) static_cast<float*>(data())[i] = x;
      if (element_ == Element::kF64) static_cast<double*>(data())[i] = x / 3;
      if (element_ == Element::kBf16) static_cast<uint16_t*>(data())[i] = numerics::bits_of(x) >> 16;
      if (element_ == Element::kI64) static_cast<int64_t*>(data())[i] = x > -2 ? 1 : 0;
    }
  }

  bool agrees_with(const Tensor& other) const {
    const double bound = element_ == Element::kBf16 ? 0x1p-6 : element_ == Element::kF32 ? 1e-5 : 1e-13;
    for (int64_t i = 0; i < count(); ++i) {
      if (!(std::abs(at(i) - other.at(i)) <= bound * (1 + std::abs(at(i))))) return false;
    }
    return true;
  }

 private:
  DLDataType type() const {
    constexpr DLDataType kTypes[] = {{kDLFloat, 32, 1}, {kDLFloat, 64, 1}, {kDLBfloat, 16, 1}, {kDLInt, 64, 1}};
    return kTypes[static_cast<int>(element_)];
  }

  double at(int64_t i) const {
    if (element_ == Element::kBf16) return static_cast<numerics::BF16*>(data())[i].to_float();
    return element_ == Element::kF32 ? static_cast<float*>(data())[i] : static_cast<double*>(data())[i];
  }

  Element element_;
  std::vector<int64_t> shape_;
  std::shared_ptr<void> memory_;
};

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

Device device_with_jit(const Context& context, const char* setting) {
  setenv("KERNELC_CPU_JIT", setting, 1);
  return Device(context, "cpu", 1);
}

void compare(benchmark::State& state, const Chain& chain, int64_t full_rows) {
  const Context context;
  const Device interpreting = device_with_jit(context, "0");
  const Device compiling = device_with_jit(context, "1");
  const int64_t elements = full_rows * kColumns;
  const int64_t rows = elements / chain.columns;
  const std::string source = source_of(chain, rows);
  const auto bundle = compile(context, {.source = source, .architectures = {compiling.architecture()}});
  Instance interpreted{Function(bundle, interpreting)};
  Instance compiled{Function(bundle, compiling)};

  std::minstd_rand engine(1);  // NOLINT(bugprone-random-generator-seed): runs must compare
  std::vector<Tensor> inputs;
  for (const auto& [name, element, is_row] : chain.arguments)
    inputs.emplace_back(compiling, element, is_row ? std::vector{chain.columns} : std::vector{rows, chain.columns})
        .randomize(engine);
  std::vector<Tensor> ours;
  std::vector<Tensor> theirs;
  for (int i = 0; i < 2 * chain.results; ++i)
    (i % 2 == 0 ? ours : theirs)
        .emplace_back(compiling, chain.arguments[0].element, std::vector{rows, chain.columns});
  std::vector<kc_value> arguments;
  std::vector<kc_value> results;
  std::vector<void*> addresses;
  std::ranges::transform(inputs, std::back_inserter(arguments), &Tensor::value);
  std::ranges::transform(ours, std::back_inserter(results), &Tensor::value);
  for (const auto* list : {&inputs, &theirs})
    std::ranges::transform(*list, std::back_inserter(addresses), &Tensor::data);

  const int64_t calls = std::max<int64_t>(kElementsInARound / elements, 1);
  const auto time = [&](double& best, const auto& call) {
    const double start = thread_seconds();
    for (int64_t i = 0; i < calls; ++i) call();
    best = std::min(best, (thread_seconds() - start) / static_cast<double>(calls * elements) * 1e9);
  };
  double best_loop = INFINITY;
  double best_interpreted = INFINITY;
  double best_compiled = INFINITY;
  for ([[maybe_unused]] auto round : state) {
    time(best_loop, [&] { chain.loop(addresses.data(), full_rows); });
    time(best_interpreted, [&] { interpreted.launch(arguments, results); });
    time(best_compiled, [&] { compiled.launch(arguments, results); });
    state.SetIterationTime(best_compiled * static_cast<double>(elements) * 1e-9);
  }
  if (!std::ranges::equal(ours, theirs, &Tensor::agrees_with))
    return state.SkipWithError("the result differs from the loop's");
  state.counters["loop_ns"] = best_loop;
  state.counters["compiled/loop"] = best_compiled / best_loop;
  state.counters["interpreted/loop"] = best_interpreted / best_loop;
}

void run() {
  const std::vector<Chain> all = chains();
  for (const int64_t rows : {kRowsInCache, kRowsInMemory}) {
    for (const Chain& chain : all) {
      benchmark::RegisterBenchmark(
          fmt::format("{}/{}", chain.name, rows == kRowsInCache ? "cache" : "memory").c_str(),
          [&chain, rows](benchmark::State& state) { compare(state, chain, rows); })
          ->Iterations(kRounds)
          ->UseManualTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kernelc::bench

int main(int argc, char** argv) { return kernelc::bench::benchmark_main(argc, argv, kernelc::bench::run); }
