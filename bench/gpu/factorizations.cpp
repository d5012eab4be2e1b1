// LU and Cholesky on a GPU, beside cuSOLVER. Both factor the same column-major matrix in place, in turns, and each
// ratio is of their best times. Two right factorisations may pick different pivots, so they are compared by how
// well their factors multiply back.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <kernelc/compiler.hpp>
#include <nlohmann/json.hpp>
#include <numeric>

#include "bench/gpu/bench.hpp"
#include "bench/gpu/cusolver.hpp"

namespace kernelc::bench {
namespace {

struct Case {
  bool is_lu;
  const char* fp64;
  const char* accuracy;
  std::vector<int64_t> sizes;
};

const std::vector<Case> kCases{
    {true, "auto", "standard", {8192, 32768}}, {false, "auto", "standard", {8192, 32768}},
    {true, "auto", "normwise", {32768}},       {false, "auto", "normwise", {32768}},
    {true, "native", "standard", {16384}},     {false, "native", "standard", {16384}}};
// Enough for a few panels, and the products between them.
constexpr int64_t kRehearsalSize = 150;
constexpr int kRounds = 3;
// How much larger than cuSOLVER's the typical residual may be.
constexpr double kMostResidualRatio = 8;

constexpr const char* kCopy = R"(
func.func @copy(%a: tensor<?x?xf64>) -> tensor<?x?xf64> {
  return %a : tensor<?x?xf64>
})";
constexpr const char* kLu = R"(
!matrix = tensor<?x?xf64>
func.func @lu(%a: !matrix) -> (!matrix {kc.alias = 0}, tensor<?xi32>, tensor<i32>) {
  %lu, %pivots, %status = kc.lu %a : (!matrix) -> (!matrix, tensor<?xi32>, tensor<i32>)
  return %lu, %pivots, %status : !matrix, tensor<?xi32>, tensor<i32>
})";
constexpr const char* kCholesky = R"(
!matrix = tensor<?x?xf64>
func.func @cholesky(%a: !matrix) -> (!matrix {kc.alias = 0}, tensor<i32>) {
  %factor, %status = kc.cholesky %a {other = "keep"} : (!matrix) -> (!matrix, tensor<i32>)
  return %factor, %status : !matrix, tensor<i32>
})";

// A matrix, and the device memory in which it is factored.
class Problem {
 public:
  Problem(const Device& device, bool is_lu, int64_t n)
      : device_(device),
        is_lu_(is_lu),
        n_(n),
        shape_{n, n},
        strides_{1, n},
        pool_(normal_pool(n * n, 1)),
        given_(device.allocate(n * n * sizeof(double))),
        factors_(device.allocate(n * n * sizeof(double))),
        pivots_(device.allocate(n * sizeof(int64_t))),
        status_(device.allocate(sizeof(int32_t))) {
    std::vector<double> column(n);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < n; ++i) column[i] = entry(i, j);
      device.upload(static_cast<double*>(given_.get()) + j * n, column.data(), n * sizeof(double));
    }
  }

  kc_value given() { return matrix(given_.get()); }
  kc_value factors() { return matrix(factors_.get()); }
  std::vector<kc_value> results() {
    constexpr DLDataType kI32{kDLInt, 32, 1};
    std::vector all{factors(), tensor_value({status_.get(), device_.location(), 0, kI32})};
    if (is_lu_)
      all.insert(all.begin() + 1, tensor_value({pivots_.get(), device_.location(), 1, kI32, shape_.data()}));
    return all;
  }

  Contender by(const Cusolver& peer) const {
    auto* const a = static_cast<double*>(factors_.get());
    auto* const status = static_cast<int*>(status_.get());
    return is_lu_ ? peer.lu(n_, a, static_cast<int64_t*>(pivots_.get()), status)
                  : peer.lower_cholesky(n_, a, status);
  }

  // The root mean square of sampled entries of P·A - L·U, each over u·‖l_i‖·‖u_j‖. Throws if one is beyond the
  // bound that every contract meets. The pivots are of the type Pivot, and count from `base`.
  template <class Pivot>
  double residual(Pivot base) const {
    int32_t status = 0;
    device_.download(&status, status_.get(), sizeof status);
    if (status != 0) throw std::runtime_error(fmt::format("the factorisation failed at pivot {}", status));
    const std::vector<int64_t> origins = row_origins(base);
    const Sample sample = take_sample();
    double squares = 0;
    int64_t count = 0;
    for (size_t r = 0; r < sample.places.size(); ++r) {
      for (size_t c = 0; c < (is_lu_ ? sample.places.size() : r + 1); ++c, ++count) {
        const double given = entry(origins[sample.places[r]], sample.places[c]);
        const double error = relative_error(sample.rows[r], is_lu_ ? sample.columns[c] : sample.rows[c], given);
        if (!(error <= static_cast<double>(n_ + 2))) throw std::runtime_error("the factors don't multiply back");
        squares += error * error;
      }
    }
    return std::sqrt(squares / static_cast<double>(count));
  }

 private:
  using Line = std::vector<double>;
  struct Sample {
    std::vector<int64_t> places;  // rising
    std::vector<Line> rows;       // of L
    std::vector<Line> columns;    // of U
  };

  // Cholesky reads the lower triangle, whose diagonal dominates.
  double entry(int64_t row, int64_t column) const {
    return !is_lu_ && row == column ? static_cast<double>(n_) : pool_[(column * n_ + row) % pool_.size()];
  }

  kc_value matrix(void* data) {
    return tensor_value({data, device_.location(), 2, {kDLFloat, 64, 1}, shape_.data(), strides_.data()});
  }

  template <class Pivot>
  std::vector<int64_t> row_origins(Pivot base) const {
    std::vector<int64_t> origins(n_);
    std::iota(origins.begin(), origins.end(), 0);
    if (!is_lu_) return origins;
    std::vector<Pivot> pivots(n_);
    device_.download(pivots.data(), pivots_.get(), n_ * sizeof(Pivot));
    for (int64_t i = 0; i < n_; ++i) std::swap(origins[i], origins.at(pivots[i] - base));
    return origins;
  }

  // About 64 of each, at a step that meets many places in a panel.
  Sample take_sample() const {
    Sample sample;
    const int64_t step = n_ / 64 | 1;
    for (int64_t place = (n_ - 1) % step; place < n_; place += step) sample.places.push_back(place);
    sample.rows.resize(sample.places.size());
    Line column(n_);
    for (int64_t j = 0; j < n_; ++j) {
      device_.download(column.data(), static_cast<double*>(factors_.get()) + j * n_, n_ * sizeof(double));
      for (size_t r = 0; r < sample.places.size(); ++r) {
        const int64_t i = sample.places[r];
        if (i >= j) sample.rows[r].push_back(is_lu_ && i == j ? 1 : column[i]);
        if (i == j) sample.columns.emplace_back(column.begin(), column.begin() + j + 1);
      }
    }
    return sample;
  }

  static double relative_error(const Line& left, const Line& right, double given) {
    long double sum = -given;
    for (size_t t = 0; t < std::min(left.size(), right.size()); ++t)
      sum += static_cast<long double>(left[t]) * right[t];
    const auto norm = [](const Line& x) {
      return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
    };
    return std::abs(static_cast<double>(sum)) / (0x1p-53 * norm(left) * norm(right));
  }

  Device device_;
  bool is_lu_;
  int64_t n_;
  std::array<int64_t, 2> shape_;
  std::array<int64_t, 2> strides_;
  std::vector<double> pool_;
  std::shared_ptr<void> given_;
  std::shared_ptr<void> factors_;
  std::shared_ptr<void> pivots_;
  std::shared_ptr<void> status_;
};

void factor(const GpuBench& bench, benchmark::State& state, const Case& asked, int64_t n) {
  const auto instance_of = [&](const char* source) {
    const CompileOptions options{.source = source,
                                 .architectures = {bench.device.architecture()},
                                 .fp64 = asked.fp64,
                                 .accuracy = asked.accuracy,
                                 .on_demand = true};
    return Instance(Function(compile(bench.context, options), bench.device));
  };
  Problem problem(bench.device, asked.is_lu, n);
  Instance copy = instance_of(kCopy);
  Instance instance = instance_of(asked.is_lu ? kLu : kCholesky);
  const std::array given{problem.given()};
  const std::array factors{problem.factors()};
  const std::vector results = problem.results();
  const auto time = [&](const Contender& contender) {
    copy.launch(given, factors);
    return bench.seconds_of(contender);
  };

  const Contender ours = [&] { instance.launch(factors, results); };
  double best = time(ours);
  const double residual = problem.residual<int32_t>(0);
  state.counters["residual"] = residual;
  state.counters["launches"] = nlohmann::json::parse(instance.report()).at("launches").get<double>();
  if (bench.simulated()) return bench.report(state, best, "");

  const Contender theirs = problem.by(Cusolver(bench.device));
  double peers_best = time(theirs);
  const double peers_residual = problem.residual<int64_t>(1);
  for (int round = 0; round < kRounds; ++round) {
    best = std::min(best, time(ours));
    peers_best = std::min(peers_best, time(theirs));
  }
  if (residual > kMostResidualRatio * peers_residual)
    throw std::runtime_error(
        fmt::format("the residual is {:.3g}, and cuSOLVER's {:.3g}", residual, peers_residual));
  bench.report(state, best, "");
  state.counters["TFLOP/s"] = (asked.is_lu ? 2e-12 : 1e-12) / 3 * std::pow(static_cast<double>(n), 3) / best;
  state.counters["cuSOLVER_residual"] = peers_residual;
  state.counters["vs_cuSOLVER"] = peers_best / best;
}

}  // namespace

void add_factorizations(GpuBench& bench) {
  for (const Case& each : kCases) {
    for (const int64_t n : bench.simulated() ? std::vector{kRehearsalSize} : each.sizes) {
      bench.add(fmt::format("{}/{}/{}/{}", each.is_lu ? "lu" : "cholesky", each.fp64, each.accuracy, n),
                [&bench, &each, n](benchmark::State& state) { factor(bench, state, each, n); });
    }
  }
}

}  // namespace kernelc::bench
