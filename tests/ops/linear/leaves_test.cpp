// Launches the dense solves' leaves on the plugin that KERNELC_BACKEND names, at sizes and strides that the
// compiler need not choose. Every bit of memory must be what the textbook's loops leave there.
#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <cstring>
#include <kernelc/elements.hpp>
#include <random>

#include "numerics/functions/dense_solves.hpp"
#include "runtime/bundle/abi_ops.hpp"
#include "runtime/error.hpp"
#include "runtime/execute/device.hpp"

namespace kernelc::runtime {
namespace {

using numerics::DenseDivisor;
using numerics::DenseEntry;

const Device& device() {
  static const auto context = std::make_shared<Context>(kc_context_options{sizeof(kc_context_options)});
  static const auto opened =
      std::make_shared<Device>(context, choose_device(*context, context->config().backend), 3);
  return *opened;
}

bool is_cpu() { return device().info().memory_type == kDLCPU; }

// A scattered tensor has no unit stride, and runs backwards.
enum class Order { kRows, kColumns, kScattered };
constexpr std::array kOrders{Order::kRows, Order::kColumns, Order::kScattered};

// Its gaps hold NaNs of a kind that no op makes.
struct Tensor {
  Tensor(kc_element element, const std::vector<int64_t>& shape, Order order = Order::kScattered)
      : operand{sizeof operand, KC_OPERAND_TENSOR, element, static_cast<int32_t>(shape.size())} {
    std::ranges::copy(shape, operand.shape);
    std::vector<int> axes{2, 1, 0};
    if (order == Order::kColumns) std::swap(axes[0], axes[1]);
    int64_t size = order == Order::kScattered ? 2 : 1;
    for (const int axis : axes) {
      if (axis >= operand.rank) continue;
      operand.strides[axis] = order == Order::kScattered ? -size : size;
      size = size * shape[axis] + 1;
    }
    origin = order == Order::kScattered ? size * element_bytes(element) : 0;
    bytes.assign((size + 1) * element_bytes(element), '\xFF');
  }

  template <class T>
  T& at(int64_t matrix, int64_t i = 0, int64_t j = 0) {
    const int64_t offset = matrix * operand.strides[0] + i * operand.strides[1] + j * operand.strides[2];
    return reinterpret_cast<T*>(bytes.data() + origin)[offset];
  }

  kc_operand operand;
  int64_t origin;
  std::vector<char> bytes;
};

::testing::AssertionResult same_bits(const Tensor& got, const Tensor& wanted) {
  const auto difference = std::ranges::mismatch(got.bytes, wanted.bytes).in1;
  if (difference == got.bytes.end()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "they differ at element "
                                       << (difference - got.bytes.begin() - got.origin) /
                                              element_bytes(got.operand.element);
}

// Gives the place that BAD_INDEX names, or -1. With `replays`, the launch is recorded, and that is how it runs.
int64_t launch(const std::string& name, const plan::Attributes& attributes, const std::vector<Tensor*>& inputs,
               const std::vector<Tensor*>& outputs, const std::vector<int64_t>& parameters, bool replays = false) {
  const kc_plugin& table = device().table();
  plan::Op op{name, attributes};
  std::vector<std::shared_ptr<void>> memory;
  const auto upload = [&](const std::vector<char>& bytes) {
    void* const data = memory.emplace_back(device().allocate_owned(bytes.size(), "for a test")).get();
    device().copy(data, bytes.data(), bytes.size(), KC_COPY_TO_DEVICE, nullptr);
    return static_cast<char*>(data);
  };
  const auto add = [&](const std::vector<Tensor*>& tensors, std::vector<plan::Type>& types) {
    std::vector<const kc_operand*> operands;
    for (Tensor* each : tensors) {
      each->operand.data = upload(each->bytes) + each->origin;
      types.push_back({KC_OPERAND_TENSOR, each->operand.element, each->operand.rank});
      operands.push_back(&each->operand);
    }
    return operands;
  };
  const auto in = add(inputs, op.inputs);
  const auto out = add(outputs, op.outputs);

  const AbiOps ops({&op, 1}, /*handed_over=*/false);
  const kc_load_request request{.size = sizeof request,
                                .architecture = device().info().architectures[0].c_str(),
                                .ops = ops.data(),
                                .op_count = 1,
                                .on_demand_host = is_cpu() ? nullptr : device().context().host()};
  kc_plugin_module* handle = nullptr;
  call_plugin(table.load, device().handle(), &request, &handle);
  const std::shared_ptr<kc_plugin_module> module(handle, table.unload);

  kc_launch call{sizeof call, 0,          in.data(),         in.size(),
                 out.data(),  out.size(), parameters.data(), parameters.size()};
  size_t scratch_bytes = 0;
  call_plugin(table.scratch_size, handle, &call, &scratch_bytes);
  const std::string guard(256, '\xF7');
  call.scratch = upload(std::vector<char>(scratch_bytes + guard.size(), guard[0]));
  call.counters = reinterpret_cast<uint64_t*>(upload(std::vector<char>(KC_COUNTER_COUNT * sizeof(uint64_t))));
  std::shared_ptr<kc_plugin_recording> recording;
  if (replays && device().can_record()) {
    call_plugin(table.create_recording, device().handle(), &call.recording);
    recording.reset(call.recording, table.free_recording);
  }
  kc_launch_record record{sizeof record};
  call_plugin(table.launch, handle, &call, &record);
  if (recording) call_plugin(table.replay, call.recording, nullptr);
  EXPECT_LE(record.launches, 1);

  for (Tensor* each : outputs) {
    device().copy(each->bytes.data(), static_cast<char*>(each->operand.data) - each->origin, each->bytes.size(),
                  KC_COPY_TO_HOST, nullptr);
  }
  std::string after(guard.size(), 0);
  device().copy(after.data(), static_cast<char*>(call.scratch) + scratch_bytes, after.size(), KC_COPY_TO_HOST,
                nullptr);
  EXPECT_EQ(after, guard);
  uint64_t code = 0;
  device().copy(&code, call.counters + KC_COUNTER_BAD_INDEX, sizeof code, KC_COPY_TO_HOST, nullptr);
  return static_cast<int64_t>(~code);
}

// kTies has small integers and signed zeros. kExtreme has a few infinities, NaNs and subnormals.
enum class Data { kNormal, kTies, kTiny, kHuge, kExtreme };
constexpr std::array kOddData{Data::kTies, Data::kTiny, Data::kHuge, Data::kExtreme};

template <class Entry>
class Leaves : public ::testing::Test {
 protected:
  using Real = typename Entry::Part;
  using Limits = std::numeric_limits<Real>;
  using Divisor = DenseDivisor<Real, Entry::kParts>;
  static constexpr bool kComplex = Entry::kParts == 2;
  static constexpr kc_element kElement = sizeof(Real) == 8 ? (kComplex ? KC_ELEMENT_COMPLEX_F64 : KC_ELEMENT_F64)
                                                           : (kComplex ? KC_ELEMENT_COMPLEX_F32 : KC_ELEMENT_F32);

  Real draw(Data data) {
    const auto x = static_cast<Real>(std::normal_distribution<>()(random_));
    const std::array odd{Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min(), -Limits::max()};
    if (data == Data::kTies) return std::round(x / 2);
    if (data == Data::kTiny) return x * (Limits::min() / 64);
    if (data == Data::kHuge) return x * (Limits::max() / 8);
    return data == Data::kExtreme && random_() % 200 == 0 ? odd[random_() % odd.size()] : x;
  }

  template <class IsSet>
  Tensor matrices(int64_t batch, int64_t m, int64_t n, Order order, Data data, const IsSet& is_set) {
    Tensor x(kElement, {batch, m, n}, order);
    for_entries(x, [&](int64_t i, int64_t j, Entry& entry) {
      for (Real& part : entry.part) part = is_set(i, j) ? draw(data) : part;
    });
    return x;
  }

  static bool everywhere(int64_t /*i*/, int64_t /*j*/) { return true; }

  template <class Visit>
  static void for_entries(Tensor& x, const Visit& visit) {
    const int64_t* shape = x.operand.shape;
    for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
      for (int64_t j = 0; j < shape[2]; ++j)
        visit(row % shape[1], j, x.at<Entry>(row / shape[1], row % shape[1], j));
    }
  }

  template <class IsWritten>
  static void settle_nans(Tensor& x, const IsWritten& is_written) {
    for_entries(x, [&](int64_t i, int64_t j, Entry& entry) {
      for (Real& part : entry.part) part = std::isnan(part) && is_written(i, j) ? Limits::quiet_NaN() : part;
    });
  }

  static Real size_of(const Entry& x) { return std::abs(x.part[0]) + (kComplex ? std::abs(x.part[kComplex]) : 0); }

  // An earlier leaf has failed in the last matrix of a batch of several.
  static Tensor statuses(int64_t batch, int64_t first) {
    Tensor status(KC_ELEMENT_I32, {batch});
    for (int64_t matrix = 0; matrix < batch && first > 0; ++matrix)
      status.at<int32_t>(matrix) = matrix > 0 && matrix == batch - 1 ? 1 : 0;
    return status;
  }

  static void note_failure(int32_t& status, int64_t place, int64_t& lowest) {
    if (status != 0) return;
    status = static_cast<int32_t>(place + 1);
    if (lowest < 0 || status < lowest) lowest = status;
  }

  // Gives the lowest status.
  int64_t check_lu(Tensor a, int64_t first = 0, bool replays = false) {
    const int64_t batch = a.operand.shape[0];
    const int64_t m = a.operand.shape[1];
    const int64_t n = a.operand.shape[2];
    SCOPED_TRACE(fmt::format("LU of {} x {} x {} with rows {} apart", batch, m, n, a.operand.strides[1]));
    Tensor pivots(KC_ELEMENT_I32, {batch, std::min(m, n)});
    Tensor status = statuses(batch, first);
    std::array wanted{a, pivots, status};
    int64_t lowest = -1;
    for (int64_t matrix = 0; matrix < batch; ++matrix) {
      const auto at = [&](int64_t i, int64_t j) -> Entry& { return wanted[0].at<Entry>(matrix, i, j); };
      if (first == 0) wanted[2].at<int32_t>(matrix) = 0;
      for (int64_t k = 0; k < std::min(m, n); ++k) {
        int64_t pivot = k;
        for (int64_t i = k + 1; i < m && !std::isnan(size_of(at(pivot, k))); ++i)
          pivot = size_of(at(i, k)) <= size_of(at(pivot, k)) ? pivot : i;
        wanted[1].at<int32_t>(matrix, k) = static_cast<int32_t>(first + pivot);
        for (int64_t j = 0; j < n; ++j) std::swap(at(k, j), at(pivot, j));
        const bool fails = size_of(at(k, k)) == 0;
        if (fails) note_failure(wanted[2].at<int32_t>(matrix), first + k, lowest);
        for (int64_t i = k + 1; i < m; ++i) {
          if (!fails) at(i, k) = Divisor(at(k, k)).divide(at(i, k));
          for (int64_t j = k + 1; j < n; ++j) at(i, j) = add_product(at(i, j), -at(i, k), at(k, j));
        }
      }
    }
    settle_nans(wanted[0], everywhere);
    EXPECT_EQ(launch("lu_panel", {}, {}, {&a, &pivots, &status}, {first}, replays), lowest);
    EXPECT_TRUE(same_bits(a, wanted[0]));
    EXPECT_TRUE(same_bits(pivots, wanted[1]));
    EXPECT_TRUE(same_bits(status, wanted[2]));
    return lowest;
  }

  static bool is_lower(int64_t i, int64_t j) { return j <= i; }

  Tensor definite(int64_t batch, int64_t n, Order order, Data data = Data::kNormal) {
    Tensor a = matrices(batch, n, n, order, data, is_lower);
    for_entries(a, [&](int64_t i, int64_t j, Entry& entry) {
      if (i == j) entry.part[0] = std::abs(entry.part[0]) + static_cast<Real>(data == Data::kNormal ? 4 * n : 0);
    });
    return a;
  }

  int64_t check_cholesky(Tensor a, bool zero_upper = false, int64_t first = 0) {
    const int64_t batch = a.operand.shape[0];
    const int64_t n = a.operand.shape[1];
    SCOPED_TRACE(fmt::format("Cholesky of {} x {} with rows {} apart", batch, n, a.operand.strides[1]));
    Tensor status = statuses(batch, first);
    std::array wanted{a, status};
    int64_t lowest = -1;
    for (int64_t matrix = 0; matrix < batch; ++matrix) {
      const auto at = [&](int64_t i, int64_t j) -> Entry& { return wanted[0].at<Entry>(matrix, i, j); };
      if (first == 0) wanted[1].at<int32_t>(matrix) = 0;
      for (int64_t k = 0; k < n; ++k) {
        const Real square = at(k, k).part[0];
        if (!(square > 0)) note_failure(wanted[1].at<int32_t>(matrix), first + k, lowest);
        at(k, k) = {{square > 0 ? std::sqrt(square) : square}};
        for (int64_t i = k + 1; i < n; ++i) {
          if (zero_upper) at(k, i) = {};
          for (Real& part : at(i, k).part) part /= at(k, k).part[0];
          for (int64_t j = k + 1; j <= i; ++j) at(i, j) = add_product(at(i, j), -at(i, k), at(j, k).conjugate());
        }
      }
    }
    settle_nans(wanted[0], is_lower);
    EXPECT_EQ(launch("cholesky_block", {{"zero_upper", int64_t{zero_upper}}}, {}, {&a, &status}, {first}), lowest);
    EXPECT_TRUE(same_bits(a, wanted[0]));
    EXPECT_TRUE(same_bits(status, wanted[1]));
    return lowest;
  }

  // The bits of `form` are the four attributes.
  void check_triangular(int form, int64_t batch, int64_t n, int64_t columns, Data data = Data::kNormal) {
    SCOPED_TRACE(fmt::format("form {} of {} x {} x {}", form, batch, n, columns));
    const bool solve = (form & 1) != 0;
    const bool lower = (form & 2) != 0;
    const bool conj = (form & 4) != 0;
    const bool unit = (form & 8) != 0;
    Tensor a = matrices(batch, n, n, next_order(), data,
                        [&](int64_t i, int64_t j) { return i == j ? !unit : (j < i) == lower; });
    // So that a long solve doesn't overflow.
    for_entries(a, [&](int64_t i, int64_t j, Entry& entry) {
      for (Real& part : entry.part) part = data != Data::kNormal ? part : (i == j ? part + 4 : part / 16);
    });
    Tensor x = matrices(batch, n, columns, next_order(), data, everywhere);
    Tensor wanted = x;
    const auto place = [&](int64_t i) { return lower ? i : n - 1 - i; };
    for (int64_t each = 0; each < batch * columns; ++each) {
      const auto factor = [&](int64_t i, int64_t k) {
        const Entry given = a.at<Entry>(each / columns, place(i), place(k));
        return conj ? given.conjugate() : given;
      };
      const auto row = [&](Tensor& of, int64_t i) -> Entry& {
        return of.at<Entry>(each / columns, place(i), each % columns);
      };
      for (int64_t i = 0; i < n; ++i) {
        Entry sum = solve ? row(x, i) : -Entry{};
        for (int64_t k = 0; k < i; ++k)
          sum = add_product(sum, solve ? -factor(i, k) : factor(i, k), row(solve ? wanted : x, k));
        if (solve) row(wanted, i) = unit ? sum : Divisor(factor(i, i)).divide(sum);
        if (!solve) row(wanted, i) = unit ? sum + row(x, i) : add_product(sum, factor(i, i), row(x, i));
      }
    }
    settle_nans(wanted, everywhere);
    launch("triangular_block",
           {{"solve", int64_t{solve}},
            {"lower", int64_t{lower}},
            {"conj", int64_t{conj}},
            {"unit_diagonal", int64_t{unit}}},
           {&a}, {&x}, {});
    EXPECT_TRUE(same_bits(x, wanted));
  }

  // Pivots are drawn from `margin` rows beyond each end too.
  void check_swaps(bool backward, int64_t m, int64_t columns, int64_t first, int64_t swaps, Order order,
                   int64_t margin = 0) {
    SCOPED_TRACE(fmt::format("{} swaps of {} x {}", swaps, m, columns));
    constexpr int64_t kBatch = 2;
    Tensor x = matrices(kBatch, m, columns, order, Data::kExtreme, everywhere);
    Tensor pivots(KC_ELEMENT_I32, {kBatch, swaps});
    Tensor wanted = x;
    int64_t lowest = -1;
    for (int64_t turn = 0; turn < kBatch * swaps; ++turn) {
      const int64_t matrix = turn / swaps;
      const int64_t i = backward ? swaps - 1 - turn % swaps : turn % swaps;
      const int64_t pivot = static_cast<int64_t>(random_() % (m + 2 * margin)) - margin;
      pivots.at<int32_t>(matrix, i) = static_cast<int32_t>(pivot);
      const bool is_bad = pivot < 0 || pivot >= m;
      if (is_bad && (lowest < 0 || matrix * swaps + i < lowest)) lowest = matrix * swaps + i;
      for (int64_t j = 0; j < columns && !is_bad; ++j)
        std::swap(wanted.at<Entry>(matrix, first + i, j), wanted.at<Entry>(matrix, pivot, j));
    }
    EXPECT_EQ(lowest >= 0, margin > 0);
    EXPECT_EQ(launch("swap_rows", {{"backward", int64_t{backward}}}, {&pivots}, {&x}, {first}), lowest);
    EXPECT_TRUE(same_bits(x, wanted));
  }

  Order next_order() { return kOrders[random_() % kOrders.size()]; }

 private:
  std::mt19937_64 random_{18};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};

using Entries =
    ::testing::Types<DenseEntry<double, 1>, DenseEntry<double, 2>, DenseEntry<float, 1>, DenseEntry<float, 2>>;
TYPED_TEST_SUITE(Leaves, Entries);

TYPED_TEST(Leaves, LuOfEveryShape) {
  const std::vector<std::array<int64_t, 3>> shapes{{2, 0, 3}, {2, 3, 0},   {1, 1, 1},   {1, 1, 9},   {3, 9, 1},
                                                   {2, 7, 7}, {1, 64, 64}, {2, 37, 75}, {1, 32, 41}, {1, 256, 35}};
  for (const auto& [batch, m, n] : shapes) {
    for (const Order order : kOrders)
      EXPECT_EQ(this->check_lu(this->matrices(batch, m, n, order, Data::kNormal, this->everywhere), m % 2 * 5), -1);
  }
}

// On a GPU these take teams of blocks: one, several that share a batch, and one whose rows don't fit on the chip.
TYPED_TEST(Leaves, LuOfTallPanels) {
  const auto check = [&](int64_t batch, int64_t m, int64_t n, Order order, Data data, bool replays) {
    this->check_lu(this->matrices(batch, m, n, order, data, this->everywhere), 64, replays);
  };
  check(1, 700, 70, Order::kColumns, Data::kNormal, true);
  check(1, 257, 140, Order::kRows, Data::kTies, false);
  check(7, 1100, 5, Order::kScattered, Data::kExtreme, false);
  if (is_cpu() || device().info().is_simulated())
    return check(1, sizeof(TypeParam) == 4 ? 6200 : 3100, 37, Order::kRows, Data::kNormal, false);
  for (const Order order : {Order::kRows, Order::kColumns}) {
    check(1, 32768, 128, order, Data::kNormal, order == Order::kRows);
    check(1, 200001, 37, order, Data::kNormal, false);
  }
}

TYPED_TEST(Leaves, LuOfOddData) {
  for (const Data data : kOddData)
    this->check_lu(this->matrices(3, 45, 38, this->next_order(), data, this->everywhere));
}

TYPED_TEST(Leaves, LuGoesOnAfterAZeroPivot) {
  for (const int64_t m : {50, 300}) {
    Tensor a = this->matrices(3, m, 40, Order::kColumns, Data::kNormal, this->everywhere);
    this->for_entries(a, [](int64_t /*i*/, int64_t j, TypeParam& x) { x = j == 33 || j == 38 ? TypeParam{} : x; });
    EXPECT_EQ(this->check_lu(a, m - 50), m - 50 + 34);
  }
}

TYPED_TEST(Leaves, CholeskyOfEverySize) {
  for (const int64_t n : {0, 1, 7, 32, 75}) {
    for (const Order order : kOrders)
      EXPECT_EQ(this->check_cholesky(this->definite(2, n, order), order == Order::kRows, n % 2 * 5), -1);
  }
  EXPECT_EQ(this->check_cholesky(this->definite(1, 270, Order::kColumns), true), -1);
}

TYPED_TEST(Leaves, CholeskyNamesThePivotThatFails) {
  for (const Data data : kOddData) this->check_cholesky(this->definite(3, 37, this->next_order(), data));
  Tensor a = this->definite(3, 50, Order::kRows);
  for (const int64_t j : {35, 45}) a.at<TypeParam>(1, j, j) = {};
  EXPECT_EQ(this->check_cholesky(a, false, 100), 136);
}

TYPED_TEST(Leaves, TrianglesOfEveryForm) {
  for (int form = 0; form < 16; ++form) {
    this->check_triangular(form, 2, 21, 35);
    this->check_triangular(form, 1, 19, 5, kOddData[(form / 2 + form / 8) % kOddData.size()]);
  }
}

TYPED_TEST(Leaves, TrianglesOfEverySize) {
  const std::vector<std::array<int64_t, 2>> shapes{{0, 3}, {3, 0}, {1, 1}, {64, 1}, {128, 33}, {150, 3}};
  for (const auto& [n, columns] : shapes) {
    for (const int form : {0, 1, 2, 3}) this->check_triangular(form, 1, n, columns);
  }
  if (is_cpu()) this->check_triangular(3, 1, 64, 1001);
}

TYPED_TEST(Leaves, SwapsInBothDirections) {
  for (const Order order : kOrders) {
    for (const bool backward : {false, true}) {
      this->check_swaps(backward, 1, 1, 0, 1, order);
      this->check_swaps(backward, 5, 3, 0, 0, order);
      this->check_swaps(backward, 80, 75, 3, 77, order);
      this->check_swaps(backward, 900, 9, 100, 33, order);
      this->check_swaps(backward, 40, 17, 0, 40, order, 4);
      this->check_swaps(backward, 40, 0, 0, 40, order, 4);
    }
  }
  if (is_cpu()) this->check_swaps(false, 200, 500, 0, 200, Order::kColumns);
}

TEST(LeafShapes, AreChecked) {
  const auto expect_refusal = [](const std::string& name, const plan::Attributes& attributes,
                                 const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs,
                                 int64_t first, const std::string& phrase) {
    EXPECT_THAT([&] { launch(name, attributes, inputs, outputs, {first}); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(phrase)));
  };
  Tensor a(KC_ELEMENT_F64, {1, 4, 4});
  Tensor pivots(KC_ELEMENT_I32, {1, 3});
  Tensor status(KC_ELEMENT_I32, {1});
  expect_refusal("lu_panel", {}, {}, {&a, &pivots, &status}, 0, "fit each other");
  expect_refusal("cholesky_block", {}, {}, {&a, &status}, -1, "negative");
  expect_refusal("cholesky_block", {}, {}, {&a, &status}, INT32_MAX, "2^31");
  expect_refusal("swap_rows", {{"backward", int64_t{0}}}, {&pivots}, {&a}, 2, "more pivots than rows");
}

// Doubles hold every product and quotient of floats, so they are a reference over the whole range.
TEST(ComplexDivision, IsAccurateWhereverTheQuotientFits) {
  using Limits = std::numeric_limits<float>;
  std::mt19937 random(18);  // NOLINT(bugprone-random-generator-seed)
  const auto draw = [&] {
    const std::array exponents{-149, -140, -126, -60, -1, 0, 1, 60, 126, 127};
    const int exponent = exponents[random() % exponents.size()];
    const float size = std::ldexp(std::uniform_real_distribution<float>(1, 1.999F)(random), exponent);
    return random() % 8 == 0 ? 0 : (random() % 2 == 0 ? size : -size);
  };
  int checked = 0;
  for (int trial = 0; trial < 200000; ++trial) {
    const DenseEntry<float, 2> x{{draw(), draw()}};
    const DenseEntry<float, 2> y{{draw(), draw()}};
    const auto wide = [](const DenseEntry<float, 2>& z) { return std::complex<double>(z.part[0], z.part[1]); };
    const std::complex<double> exact = wide(x) / wide(y);
    if (!(std::max(std::abs(exact.real()), std::abs(exact.imag())) < 0.999 * Limits::max())) continue;
    ASSERT_LE(std::abs(wide(DenseDivisor(y).divide(x)) - exact),
              3 * Limits::epsilon() * std::abs(exact) + 8 * double{Limits::denorm_min()})
        << wide(x) << " / " << wide(y);
    ++checked;
  }
  EXPECT_GT(checked, 100000);
}

}  // namespace
}  // namespace kernelc::runtime
