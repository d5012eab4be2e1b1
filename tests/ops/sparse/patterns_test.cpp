// Sparse patterns as a host gives them through the C++ API, in forms that no file can have.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <kernelc/compiler.hpp>
#include <numeric>
#include <random>

namespace kernelc::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Indices = std::vector<int64_t>;
using Reals = std::vector<double>;

// With one feature and a gradient of ones, each result has a short formula. `product` and `bias_grad` show that
// values keep the host's order on the way in and on the way out.
constexpr const char* kSource = R"(
!g = !kc.sparse<?x?xf32>
!x = tensor<?x1xf32>
!e = tensor<?xf32>
func.func @main(%graph: !g, %q: !x, %k: !x, %ones: !x) -> (!x, !x, !x, !e, !g) {
  %bias = kc.values %graph : (!g) -> !e
  %product = kc.spmm %graph, %k : (!g, !x) -> !x
  %out, %lse = kc.sparse_attention %graph, %q, %k, %k, %bias : (!g, !x, !x, !x, !e) -> (!x, !e)
  %q_grad, %k_grad, %v_grad, %bias_grad = kc.sparse_attention_grad %graph, %q, %k, %k, %out, %lse, %ones, %bias
      : (!g, !x, !x, !x, !x, !e, !x, !e) -> (!x, !x, !x, !e)
  %scores = kc.sddmm %graph, %q, %k : (!g, !x, !x) -> !g
  return %product, %out, %v_grad, %bias_grad, %scores : !x, !x, !x, !e, !g
})";

struct Graph {
  int64_t rows = 0;
  int64_t columns = 0;
  Indices row_of;
  Indices column_of;

  Indices offsets() const {
    Indices starts(rows + 1);
    for (const int64_t row : row_of) ++starts[row + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    return starts;
  }
};

// It has hubs both ways, parallel edges, and columns in no order.
Graph random_graph(int64_t rows, int64_t columns, int64_t entries, bool by_rows) {
  std::mt19937 random(entries);
  const auto skewed = [&](int64_t count) {
    return static_cast<int64_t>(std::pow(std::uniform_real_distribution()(random), 4) * static_cast<double>(count));
  };
  Graph graph{rows, columns};
  for (int64_t entry = 0; entry < entries; ++entry) {
    graph.row_of.push_back(skewed(rows));
    graph.column_of.push_back(skewed(columns));
  }
  if (by_rows) std::ranges::sort(graph.row_of);
  return graph;
}

// Exact in f32.
Reals numbers(size_t count, int seed) {
  std::mt19937 random(seed);
  Reals values(count);
  for (double& value : values) value = static_cast<double>(random() % 129) / 64 - 1;
  return values;
}

std::vector<Reals> expected(const Graph& graph) {
  const size_t entries = graph.row_of.size();
  const Reals bias = numbers(entries, 0);
  const Reals q = numbers(graph.rows, 1);
  const Reals k = numbers(graph.columns, 2);
  Reals product(graph.rows), out(graph.rows), totals(graph.rows), v_grad(graph.columns);
  Reals scores(entries), weights(entries), bias_grad(entries);
  const auto for_each = [&](const auto& visit) {
    for (size_t entry = 0; entry < entries; ++entry) visit(entry, graph.row_of[entry], graph.column_of[entry]);
  };
  for_each([&](size_t entry, int64_t i, int64_t j) {
    product[i] += bias[entry] * k[j];
    scores[entry] = q[i] * k[j];
    totals[i] += weights[entry] = std::exp(scores[entry] + bias[entry]);
  });
  for_each([&](size_t entry, int64_t i, int64_t j) {
    v_grad[j] += weights[entry] /= totals[i];
    out[i] += weights[entry] * k[j];
  });
  for_each([&](size_t entry, int64_t i, int64_t j) { bias_grad[entry] = weights[entry] * (k[j] - out[i]); });
  return {product, out, v_grad, bias_grad, scores};
}

const Context& context() {
  static const Context shared;
  return shared;
}

class Patterns : public ::testing::Test {
 protected:
  template <class T, class From>
  DLTensor upload(const std::vector<From>& values, bool is_column = false) {
    const std::vector<T> typed(values.begin(), values.end());
    void* memory = memories_.emplace_back(device_.allocate(typed.size() * sizeof(T))).get();
    device_.upload(memory, typed.data(), typed.size() * sizeof(T));
    const DLDataType type{std::is_integral_v<T> ? kDLInt : kDLFloat, 8 * sizeof(T), 1};
    return {memory, device_.location(), is_column ? 2 : 1, type,
            shapes_.emplace_back(Indices{std::ssize(typed), 1}).data()};
  }

  // Makes the arguments and the results. `rows` holds offsets for CSR.
  template <class Index>
  void give(const Graph& graph, kc_sparse_format format, const Indices& rows) {
    const size_t entries = graph.column_of.size();
    pattern_ = {
        sizeof pattern_, format, graph.rows, graph.columns, upload<Index>(rows), upload<Index>(graph.column_of)};
    const auto column = [&](const Reals& values) { return tensor_value(upload<float>(values, true)); };
    arguments_ = {sparse_value(pattern_, upload<float>(numbers(entries, 0)), "graph"),
                  column(numbers(graph.rows, 1)), column(numbers(graph.columns, 2)), column(Reals(graph.rows, 1))};
    const char* names[] = {"graph", "q", "k", "ones"};
    for (size_t i = 0; i < arguments_.size(); ++i) arguments_[i].name = names[i];
    results_ = {column(Reals(graph.rows, NAN)), column(Reals(graph.rows, NAN)), column(Reals(graph.columns, NAN)),
                tensor_value(upload<float>(Reals(entries, NAN))), tensor_value(upload<float>(Reals(entries, NAN)))};
    results_.back().kind = KC_VALUE_SPARSE;
  }

  void call() {
    instance_.launch(arguments_, results_);
    instance_.check_status();
  }

  void bind_graph() {
    instance_.bind(arguments_.front());
    arguments_.erase(arguments_.begin());
  }

  void expect_right(const Graph& graph) {
    call();
    const std::vector<Reals> wanted = expected(graph);
    for (size_t i = 0; i < wanted.size(); ++i) {
      std::vector<float> got(wanted[i].size());
      device_.download(got.data(), results_[i].tensor.data, got.size() * sizeof(float));
      for (size_t at = 0; at < got.size(); ++at)
        ASSERT_NEAR(got[at], wanted[i][at], 1e-5 * (1 + std::abs(wanted[i][at])))
            << "result " << i << ", at " << at;
    }
  }

  void expect_refused(const std::string& message) {
    EXPECT_THAT([&] { call(); }, ThrowsMessage<Error>(HasSubstr("the sparse matrix 'graph' " + message)));
  }

  Device device_{context()};
  Function function_{compile(context(), {.source = kSource, .architectures = {device_.architecture()}}), device_};
  Instance instance_{function_};
  std::vector<std::shared_ptr<void>> memories_;
  std::deque<Indices> shapes_;
  kc_pattern pattern_;
  std::vector<kc_value> arguments_;
  std::vector<kc_value> results_;
};

TEST_F(Patterns, OneInstanceTakesEveryFormAndIndexType) {
  for (const bool by_rows : {false, true}) {
    const Graph graph = random_graph(90, 70, 2500, by_rows);
    give<int32_t>(graph, KC_SPARSE_COO, graph.row_of);
    expect_right(graph);
    give<int64_t>(graph, KC_SPARSE_COO, graph.row_of);
    expect_right(graph);
    if (!by_rows) continue;
    give<int32_t>(graph, KC_SPARSE_CSR, graph.offsets());
    expect_right(graph);
    give<int64_t>(graph, KC_SPARSE_CSR, graph.offsets());
    expect_right(graph);
  }
}

TEST_F(Patterns, ManyEntriesAreSortedByManyThreads) {
  if (device_.name().starts_with("ptxsim")) GTEST_SKIP() << "it would take the simulator minutes";
  const Graph graph = random_graph(70001, 3000, 150000, false);
  give<int32_t>(graph, KC_SPARSE_COO, graph.row_of);
  expect_right(graph);
}

TEST_F(Patterns, NoEntries) {
  const Graph graph{5, 3};
  give<int64_t>(graph, KC_SPARSE_COO, {});
  expect_right(graph);
}

TEST_F(Patterns, TheFormatIsBuiltOnceForEachBinding) {
  for (const int64_t entries : {100, 300}) {
    const Graph graph = random_graph(30, 20, entries, false);
    give<int32_t>(graph, KC_SPARSE_COO, graph.row_of);
    bind_graph();
    expect_right(graph);
    EXPECT_THAT(instance_.report(), HasSubstr("sparse.format"));
    expect_right(graph);
    EXPECT_THAT(instance_.report(), Not(HasSubstr("sparse.format")));
  }
}

TEST_F(Patterns, ABadIndexIsNamedByItsEntry) {
  const Graph sound = random_graph(30, 20, 100, true);
  // The last would be in range if it were cut to 32 bits.
  for (const int64_t index : {int64_t{-1}, int64_t{30}, (int64_t{1} << 32) + 3}) {
    Graph graph = sound;
    graph.column_of[41] = graph.column_of[77] = index;
    give<int64_t>(graph, KC_SPARSE_CSR, graph.offsets());
    expect_refused("has an index out of range, at entry 41");
    graph.row_of[12] = index;
    give<int64_t>(graph, KC_SPARSE_COO, graph.row_of);
    expect_refused("has an index out of range, at entry 12");
  }
  give<int32_t>(sound, KC_SPARSE_COO, sound.row_of);
  expect_right(sound);
}

TEST_F(Patterns, ABadOffsetIsNamedByItsRow) {
  const Graph graph{3, 4, {}, {0, 1, 2, 3}};
  const std::pair<Indices, int> cases[] = {
      {{0, 3, 2, 4}, 2}, {{1, 2, 3, 4}, 0}, {{0, 1, 2, 3}, 3}, {{0, -1, 2, 4}, 1}, {{0, 1, 2, INT32_MAX}, 3}};
  for (const auto& [offsets, row] : cases) {
    give<int32_t>(graph, KC_SPARSE_CSR, offsets);
    expect_refused(fmt::format("has a bad offset for row {}:", row));
  }
}

TEST_F(Patterns, ABadPatternThatIsBoundFailsToPrepare) {
  const Graph graph{2, 2, {0, 1}, {0, 2}};
  give<int32_t>(graph, KC_SPARSE_COO, graph.row_of);
  bind_graph();
  EXPECT_THAT([&] { instance_.prepare(arguments_); }, ThrowsMessage<Error>(HasSubstr("out of range, at entry 1")));
  expect_refused("has an index out of range, at entry 1");
}

}  // namespace
}  // namespace kernelc::testing
