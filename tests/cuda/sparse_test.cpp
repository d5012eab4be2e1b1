// Sparse patterns as only a host can give them: COO, 64-bit, out of order, with parallel edges, or wrong.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <kernelc/compiler.hpp>
#include <random>

#include "numerics/narrow/narrow_float.hpp"
#include "tests/cuda/gpu.hpp"

namespace kernelc::testing {
namespace {

using numerics::F16;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int64_t kSize = 8;

// With q and k zero, the scores are the bias, so every result depends on each entry's place in the host's order.
constexpr char kProgram[] = R"(
!pattern = !kc.sparse<?x?xi1>
!dense = tensor<?x?xf16>
!sums = tensor<?xf32>
func.func @main(%g: !pattern, %q: !dense, %k: !dense, %v: !dense, %bias: !sums, %dout: !dense) -> (!dense, !dense) {
  %out, %lse = kc.sparse_attention %g, %q, %k, %v, %bias
      : (!pattern, !dense, !dense, !dense, !sums) -> (!dense, !sums)
  %dq, %dk, %dv, %dbias = kc.sparse_attention_grad %g, %q, %k, %v, %out, %lse, %dout, %bias
      : (!pattern, !dense, !dense, !dense, !dense, !sums, !dense, !sums) -> (!dense, !dense, !dense, !sums)
  return %out, %dv : !dense, !dense
})";

// With no bias, a pattern's dense tiles have a kernel of their own.
constexpr char kProgramWithoutBias[] = R"(
!dense = tensor<?x8xf16>
func.func @main(%g: !kc.sparse<?x?xi1>, %q: !dense, %k: !dense, %v: !dense) -> !dense {
  %out = kc.sparse_attention %g, %q, %k, %v : (!kc.sparse<?x?xi1>, !dense, !dense, !dense) -> !dense
  return %out : !dense
})";

struct Graph {
  int64_t rows;
  int64_t columns;
  std::vector<int64_t> row_indices;  // of each entry
  std::vector<int64_t> column_indices;
  std::vector<int64_t> offsets;  // if it is given as CSR
};

class Patterns : public ::testing::TestWithParam<std::tuple<kc_sparse_format, int, bool>> {
 protected:
  static bool is_csr() { return std::get<0>(GetParam()) == KC_SPARSE_CSR; }
  static int index_bits() { return std::get<1>(GetParam()); }
  static bool is_full() { return std::get<2>(GetParam()); }

  void TearDown() override { expect_no_simulator_report(); }

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  // Row 3 and column 1 are hubs, and many edges are parallel. Both axes take at least two passes to sort.
  Graph random_graph(int64_t scale = 1) {
    Graph graph{300 * scale, 280 * scale};
    for (int i = 0; i < 4000 * scale; ++i) graph.row_indices.push_back(i % 16 == 0 ? 3 : below(graph.rows - 2));
    if (is_csr()) std::ranges::sort(graph.row_indices);
    for (const int64_t row : graph.row_indices) {
      const int64_t near = (row / 16 * 16 + below(24)) % graph.columns;
      graph.column_indices.push_back(below(16) == 0 ? 1 : is_full() && row != 3 ? near : below(graph.columns));
    }
    for (int64_t row = 0; is_csr() && row <= graph.rows; ++row) {
      graph.offsets.push_back(std::ranges::lower_bound(graph.row_indices, row) - graph.row_indices.begin());
    }
    return graph;
  }

  template <class T>
  DLTensor upload(const std::vector<T>& elements, uint8_t code, std::vector<int64_t> shape) {
    void* memory = memory_.emplace_back(device_.allocate(elements.size() * sizeof(T))).get();
    device_.upload(memory, elements.data(), elements.size() * sizeof(T));
    const auto rank = static_cast<int32_t>(shape.size());
    return {
        memory, device_.location(), rank, {code, 8 * sizeof(T), 1}, shapes_.emplace_back(std::move(shape)).data()};
  }

  DLTensor upload_indices(const std::vector<int64_t>& indices) {
    const int64_t count = std::ssize(indices);
    if (index_bits() == 64) return upload(indices, kDLInt, {count});
    return upload(std::vector<int32_t>(indices.begin(), indices.end()), kDLInt, {count});
  }

  kc_value upload_rows(const std::vector<F16>& x) {
    return tensor_value(upload(x, kDLFloat, {std::ssize(x) / kSize, kSize}));
  }

  std::vector<F16> random_rows(int64_t rows) {
    std::vector<F16> x(rows * kSize);
    std::ranges::generate(x, [&] { return F16::nearest(normal_(random_)); });
    return x;
  }

  void expect_rows(const kc_value& result, const std::vector<double>& wanted) {
    std::vector<F16> got(wanted.size());
    device_.download(got.data(), result.tensor.data, got.size() * sizeof(F16));
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_NEAR(got[i].to_float(), wanted[i], 2e-3 * (1 + std::abs(wanted[i]))) << "in row " << i / kSize;
    }
  }

  kc_pattern upload_pattern(const Graph& graph) {
    return {sizeof(kc_pattern),
            std::get<0>(GetParam()),
            graph.rows,
            graph.columns,
            upload_indices(is_csr() ? graph.offsets : graph.row_indices),
            upload_indices(graph.column_indices)};
  }

  // With q and k zero, each row is the mean of its entries' rows of v.
  void expect_means(const Graph& graph) {
    const kc_pattern pattern = upload_pattern(graph);
    const std::vector<F16> q(graph.rows * kSize);
    const std::vector<F16> v = random_rows(graph.columns);
    const std::array results{upload_rows(q)};
    Instance instance{
        Function(compile(context_, {kProgramWithoutBias, "means.ir", {device_.architecture()}}), device_)};
    reset_counters();
    instance.launch(std::array{sparse_value(pattern), upload_rows(q), upload_rows(v), upload_rows(v)}, results);
    instance.check_status();
    std::vector<double> counts(graph.rows);
    for (const int64_t row : graph.row_indices) ++counts[row];
    std::vector<double> out(q.size());
    for (size_t i = 0; i < graph.row_indices.size() * kSize; ++i) {
      const int64_t row = graph.row_indices[i / kSize];
      out[row * kSize + i % kSize] +=
          v[graph.column_indices[i / kSize] * kSize + i % kSize].to_float() / counts[row];
    }
    expect_rows(results[0], out);
  }

  // Throws if the pattern is refused.
  void run_and_check(const Graph& graph) {
    const kc_pattern pattern = upload_pattern(graph);
    std::vector<float> bias(graph.column_indices.size());
    std::ranges::generate(bias, [&] { return normal_(random_); });
    const std::vector<F16> q(graph.rows * kSize);
    const std::vector<F16> k(graph.columns * kSize);
    const std::vector<F16> v = random_rows(graph.columns);
    const std::vector<F16> out_gradient = random_rows(graph.rows);
    const std::array results{upload_rows(q), upload_rows(k)};
    reset_counters();
    instance_.launch(
        std::array{sparse_value(pattern), upload_rows(q), upload_rows(k), upload_rows(v),
                   tensor_value(upload(bias, kDLFloat, {std::ssize(bias)})), upload_rows(out_gradient)},
        results);
    instance_.check_status();

    std::vector<double> totals(graph.rows);
    for (size_t i = 0; i < bias.size(); ++i) totals[graph.row_indices[i]] += std::exp(bias[i]);
    std::vector<double> out(q.size());
    std::vector<double> v_gradient(v.size());
    for (size_t i = 0; i < bias.size(); ++i) {
      const double weight = std::exp(bias[i]) / totals[graph.row_indices[i]];
      for (int64_t feature = 0; feature < kSize; ++feature) {
        const int64_t in_row = graph.row_indices[i] * kSize + feature;
        const int64_t in_column = graph.column_indices[i] * kSize + feature;
        out[in_row] += weight * v[in_column].to_float();
        v_gradient[in_column] += weight * out_gradient[in_row].to_float();
      }
    }
    expect_rows(results[0], out);
    expect_rows(results[1], v_gradient);
  }

  void expect_refusal(const Graph& graph, const std::string& words) {
    EXPECT_THAT([&] { run_and_check(graph); }, ThrowsMessage<Error>(HasSubstr(words)));
  }

  // Cut to 32 bits, the last would be in range.
  static std::vector<int64_t> bad_indices(int64_t limit) {
    return {-1, limit, index_bits() == 32 ? INT32_MAX : int64_t{1} << 32};
  }

 private:
  Context context_;
  Device device_{context_};
  Instance instance_{Function(compile(context_, {kProgram, "graph.ir", {device_.architecture()}}), device_)};
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<std::vector<int64_t>> shapes_;
  std::mt19937_64 random_{3};  // NOLINT(bugprone-random-generator-seed): a test must repeat
  std::normal_distribution<float> normal_;
};

TEST_P(Patterns, EntriesKeepTheirPlacesInAnyOrder) {
  run_and_check(random_graph(device_scale()));
  if (is_simulated()) {
    EXPECT_EQ(counters_of("attention").tensor_multiply_adds > 0, is_full());
  }
}

// Columns come in no order. Unless it `is_full`, the second tile row has a parallel edge, at the end of a tile.
TEST_P(Patterns, TileRowsGoByTilesUnlessTheyHaveAParallelEdge) {
  Graph graph{256, 64};
  for (int64_t row = 0; row < graph.rows; ++row) {
    graph.offsets.push_back(std::ssize(graph.row_indices));
    for (int64_t i = 0; i < (row == 200 && !is_full() ? 41 : 40); ++i) {
      graph.row_indices.push_back(row);
      graph.column_indices.push_back((63 + (row + 56) * 5 + i % 40 * 27) % 64);
    }
  }
  graph.offsets.push_back(std::ssize(graph.row_indices));
  expect_means(graph);
  if (is_simulated()) {
    EXPECT_GT(counters_of("attention_tiles").tensor_multiply_adds, 0);
    EXPECT_EQ(counters_of("9attention").tensor_multiply_adds == 0, is_full());
  }
}

// The kernels that follow the format's run all the same, and the simulator faults on any access out of bounds.
TEST_P(Patterns, TheFirstBadIndexIsNamed) {
  Graph graph = random_graph();
  for (const int64_t bad : bad_indices(graph.columns)) {
    graph.column_indices[1234] = graph.column_indices.back() = bad;
    expect_refusal(graph, "out of range, at entry 1234");
  }
  graph.columns = 0;
  expect_refusal(graph, "out of range, at entry 0");
}

TEST_P(Patterns, TheFirstBadRowOrOffsetIsNamed) {
  Graph graph = random_graph();
  if (!is_csr()) {
    for (const int64_t bad : bad_indices(graph.rows)) {
      graph.row_indices[77] = graph.row_indices.back() = bad;
      expect_refusal(graph, "out of range, at entry 77");
    }
    return;
  }
  --graph.offsets.back();
  expect_refusal(graph, "offset for row 300");
  graph.offsets[200] = -5;
  std::generate(graph.offsets.begin() + 201, graph.offsets.end(), [&] { return below(9000) - 2000; });
  expect_refusal(graph, "offset for row 200");
  std::ranges::generate(graph.offsets, [&] { return 1 + below(6000); });
  expect_refusal(graph, "offset for row 0");
}

INSTANTIATE_TEST_SUITE_P(EveryForm, Patterns,
                         ::testing::Combine(::testing::Values(KC_SPARSE_CSR, KC_SPARSE_COO),
                                            ::testing::Values(32, 64), ::testing::Bool()));

}  // namespace
}  // namespace kernelc::testing
