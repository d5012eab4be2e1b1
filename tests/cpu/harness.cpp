// A small stand-in for the runtime, and references to compare with.
#include "tests/cpu/harness.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "numerics/exact/long_accumulator.hpp"
#include "runtime/bundle/abi_ops.hpp"

namespace kernelc::cpu {
namespace emulated {
extern const Kernels kKernels;
}

namespace test {
namespace {

constexpr double kGap = 0x1.5p600;

// Memory that starts as rubbish, and fails the test if what follows it is written.
class Guarded {
 public:
  explicit Guarded(size_t bytes)
      : bytes_(bytes),
        memory_(static_cast<char*>(std::aligned_alloc(kGuard, round_up(bytes, kGuard) + kGuard)), std::free) {
    std::memset(memory_.get(), kRubbish, bytes + kGuard);
  }
  Guarded(Guarded&&) = default;
  ~Guarded() {
    if (memory_ != nullptr) {
      EXPECT_EQ(std::string(data() + bytes_, kGuard), std::string(kGuard, kRubbish));
    }
  }

  char* data() const { return memory_.get(); }

 private:
  static constexpr size_t kGuard = 4096;
  static constexpr char kRubbish = '\xF7';

  size_t bytes_;
  std::unique_ptr<char, decltype(&std::free)> memory_;
};

std::vector<const kc_operand*> pointers_to(const std::vector<kc_operand>& operands) {
  std::vector<const kc_operand*> pointers(operands.size());
  std::ranges::transform(operands, pointers.begin(), [](const kc_operand& operand) { return &operand; });
  return pointers;
}

class Runner {
 public:
  explicit Runner(const Machine& machine) : machine_(machine) {}

  kc_operand opaque(const plan::Op& op, size_t output, const std::vector<int64_t>& shape) {
    kc_operand operand{sizeof operand, KC_OPERAND_OPAQUE, KC_ELEMENT_NONE, static_cast<int32_t>(shape.size())};
    std::ranges::copy(shape, operand.shape);
    operand.data = buffers_.emplace_back(module_of(machine_, op).opaque_size(0, output, operand)).data();
    return operand;
  }

  std::string run(const plan::Op& op, const std::vector<kc_operand>& inputs, const std::vector<kc_operand>& outputs,
                  const std::vector<int64_t>& parameters = {}) {
    const Module module = module_of(machine_, op);
    const auto in = pointers_to(inputs);
    const auto out = pointers_to(outputs);
    kc_launch call{sizeof call, 0,          in.data(),         in.size(),
                   out.data(),  out.size(), parameters.data(), parameters.size()};
    const Guarded scratch(module.scratch_size(call));
    double done = 0;
    call.scratch = scratch.data();
    call.counters = counters.data();
    call.progress_user = &done;
    call.progress = [](void* user, double now) { EXPECT_GE(now, std::exchange(*static_cast<double*>(user), now)); };
    kc_launch_record record{sizeof record};
    module.launch(call, record);
    EXPECT_EQ(done, 1);
    return record.kernel;
  }

  std::array<uint64_t, KC_COUNTER_COUNT> counters{};

 private:
  Machine machine_;
  std::vector<Guarded> buffers_;
};

std::vector<Dense> blank_result(const Problem& problem) {
  return {problem.a.size(),
          RandomMatrices::filled(problem.a[0].rows, problem.b[0].rows, [] { return kUnwritten; })};
}

struct Operands {
  explicit Operands(const Problem& problem)
      : a(problem.a, problem.orders[0]),
        b(problem.b, problem.orders[1]),
        out(problem.in_place ? problem.c : blank_result(problem), problem.orders[2]) {
    if (!problem.c.empty()) c = problem.in_place ? &out : &own_c.emplace(problem.c, problem.orders[2]);
  }

  std::vector<kc_operand> with_c(std::vector<kc_operand> inputs) const {
    if (c != nullptr) inputs.push_back(c->operand());
    return inputs;
  }

  Tensor a;
  Tensor b;
  Tensor out;
  std::optional<Tensor> own_c;
  const Tensor* c = nullptr;
};

}  // namespace

void OnEachPath::SetUp() {
  if (!GetParam().supported) GTEST_SKIP() << "this processor lacks " << GetParam().needs;
}

std::vector<Path> paths_to_test() {
  std::vector<Path> all(paths().begin(), paths().end());
  all.push_back({"emulated_avx512", "", &emulated::kKernels, true});
  return all;
}

Tensor::Tensor(const std::vector<Dense>& batch, Order order) {
  const int64_t rows = batch[0].rows;
  const int64_t columns = batch[0].columns;
  const int64_t each = (order == Order::kScattered ? 2 : 1) * (rows + 1) * (columns + 1);
  memory_.assign(batch.size() * each, kGap);
  operand_ = {sizeof operand_,
              KC_OPERAND_TENSOR,
              KC_ELEMENT_F64,
              3,
              {static_cast<int64_t>(batch.size()), rows, columns},
              {each, columns + 1, 1},
              memory_.data()};
  if (order == Order::kColumns) std::ranges::copy(std::array<int64_t, 3>{each, 1, rows + 1}, operand_.strides);
  if (order == Order::kScattered) {
    std::ranges::copy(std::array<int64_t, 3>{-each, -2 * columns - 1, -2}, operand_.strides);
    operand_.data = &memory_.back();
  }
  for (size_t n = 0; n < batch.size(); ++n) {
    const Matrix view = matrix_of(operand_, n);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) view(i, j) = batch[n](i, j);
    }
  }
}

std::vector<Dense> Tensor::read() const {
  const Shape shape(operand_);
  std::vector<Dense> batch(shape.batches, Dense(shape.rows, shape.columns));
  for (int64_t n = 0; n < shape.batches; ++n) {
    for (int64_t i = 0; i < shape.rows; ++i) {
      for (int64_t j = 0; j < shape.columns; ++j) batch[n](i, j) = matrix_of(operand_, n)(i, j);
    }
  }
  EXPECT_EQ(std::ranges::count(memory_, kGap), std::ssize(memory_) - shape.entries());
  return batch;
}

plan::Op fp64_op(const std::string& name, const numerics::Scheme& scheme, const numerics::Epilogue& epilogue,
                 int side) {
  constexpr std::array kContracts{"standard", "exact", "bits"};
  const plan::Attributes all{{"units", scheme.units == numerics::Units::kInt8 ? "int8" : "fp8"},
                             {"moduli", std::vector<int64_t>(scheme.moduli, scheme.moduli + scheme.count)},
                             {"radices", std::vector<int64_t>(scheme.radices, scheme.radices + scheme.count)},
                             {"digit_limit", int64_t{scheme.digit_limit}},
                             {"accuracy", kContracts.at(static_cast<size_t>(scheme.contract))},
                             {"bits", int64_t{scheme.bits}},
                             {"alpha", epilogue.alpha},
                             {"beta", epilogue.beta},
                             {"side", int64_t{side}}};
  const plan::ops::OpSchema& schema = *plan::ops::find_schema(name);
  const auto types_of = [&](const plan::ops::OperandsSchema& operands) {
    std::vector<plan::Type> types;
    for (const plan::ops::OperandSchema& each : operands.named) {
      if (!each.conditions.empty() && (each.name != "c" || !epilogue.has_c)) continue;
      types.push_back({each.kind, each.kind == KC_OPERAND_TENSOR ? KC_ELEMENT_F64 : KC_ELEMENT_NONE, each.rank});
    }
    return types;
  };
  plan::Op op{name, all, types_of(schema.inputs), types_of(schema.outputs)};
  std::erase_if(op.attributes, [&](const auto& each) { return schema.find_attribute(each.first) == nullptr; });
  return op;
}

Module module_of(const Machine& machine, const plan::Op& op) {
  const runtime::AbiOps ops({&op, 1}, false);
  return {machine, plugin::ops_of(ops.data(), ops.size())};
}

std::string launch(const Machine& machine, const plan::Op& op, const std::vector<kc_operand>& inputs,
                   const std::vector<kc_operand>& outputs) {
  return Runner(machine).run(op, inputs, outputs);
}

std::vector<Dense> run_native(const Machine& machine, const Problem& problem) {
  const Operands x(problem);
  launch(machine, fp64_op("gemm", {}, problem.epilogue()), x.with_c({x.a.operand(), x.b.operand()}),
         {x.out.operand()});
  return x.out.read();
}

Outcome run_residues(const Machine& machine, const numerics::Scheme& scheme, const Problem& problem) {
  const auto op = [&](const std::string& step, int side = 0) {
    return fp64_op("residue." + step, scheme, problem.epilogue(), side);
  };
  const Operands x(problem);
  const Shape shape(x.out.operand());
  const std::vector result_shape{shape.batches, shape.rows, shape.columns};
  const std::array factors{x.a.operand(), x.b.operand()};
  const int64_t k = factors[0].shape[2];
  Runner runner(machine);

  std::vector<kc_operand> summaries;
  std::vector<kc_operand> scales;
  for (const kc_operand& factor : factors) {
    const std::vector<int64_t> own_shape(factor.shape, factor.shape + 3);
    summaries.push_back(runner.opaque(op("summarize"), 0, own_shape));
    scales.push_back(runner.opaque(op("scale"), scales.size() + 1, own_shape));
    runner.run(op("summarize"), {factor}, {summaries.back()});
  }
  const kc_operand choice = runner.opaque(op("scale"), 0, {});
  runner.run(op("scale"), summaries, {choice, scales[0], scales[1]});

  const kc_operand residues = runner.opaque(op("product"), 0, result_shape);
  for (int64_t first = 0; first == 0 || first < k; first += problem.run_k) {
    std::vector<kc_operand> digits;
    for (int side = 0; side < 2; ++side) {
      kc_operand run = factors[side];
      run.shape[2] = lesser(problem.run_k, k - first);
      run.data = static_cast<double*>(run.data) + first * run.strides[2];
      digits.push_back(runner.opaque(op("split", side), 0, {run.shape, run.shape + 3}));
      runner.run(op("split", side), {run, scales[side], choice}, {digits.back()}, {first});
    }
    runner.run(op("product"), {digits[0], digits[1], choice}, {residues}, {first});
  }

  const kc_operand rejected = runner.opaque(op("reconstruct"), 1, result_shape);
  runner.run(op("reconstruct"), x.with_c({residues, scales[0], scales[1], choice}), {x.out.operand(), rejected});
  std::vector<Dense> before_fallback = x.out.read();
  runner.run(op("fallback"), x.with_c({factors[0], factors[1], scales[0], scales[1], rejected}), {x.out.operand()});
  const auto* rows = static_cast<const numerics::RowSummary*>(summaries[0].data);
  return {x.out.read(),
          std::move(before_fallback),
          {rows, rows + shape.batches * shape.rows},
          *static_cast<const numerics::Choice*>(choice.data),
          runner.counters};
}

double exact_dot(const Dense& a, int64_t i, const Dense& b, int64_t j, int step_a, int step_b) {
  int64_t digits[numerics::kAccumulatorDigits] = {};
  uint32_t specials = 0;
  for (int64_t t = 0; t < a.columns; ++t) {
    specials |= numerics::add_term(a(i, t), step_a, b(j, t), step_b,
                                   [&](int index, int64_t amount) { digits[index] += amount; });
  }
  return specials != 0 ? numerics::special_sum(specials) : numerics::round_digits(digits);
}

bool is_close(double product, const Dense& a, int64_t i, const Dense& b, int64_t j) {
  const double exact = exact_dot(a, i, b, j);
  if (!std::isfinite(exact)) return numerics::bits_of(product) == numerics::bits_of(exact);
  double size = 0;
  for (int64_t t = 0; t < a.columns; ++t) size += std::abs(a(i, t) * b(j, t));
  const auto k = static_cast<double>(a.columns);
  return std::abs(product - exact) <= (k + 2) * 0x1p-53 * size + k * 0x1p-1074;
}

::testing::AssertionResult same_bits(const std::vector<Dense>& x, const std::vector<Dense>& y) {
  for (size_t n = 0; n < x.size(); ++n) {
    for (size_t e = 0; e < x[n].values.size(); ++e) {
      if (numerics::bits_of(x[n].values[e]) == numerics::bits_of(y[n].values[e])) continue;
      return ::testing::AssertionFailure()
             << "batch " << n << ", row " << e / x[n].columns << ", column " << e % x[n].columns << ": "
             << x[n].values[e] << " and " << y[n].values[e];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace test
}  // namespace kernelc::cpu
