// cuBLAS's rank updates, triangular solves and products with a vector.
#include <cstdlib>

#include "tests/blas/cublas_fixture.hpp"

namespace kernelc::testing {
namespace {

bool holds(cublasFillMode_t part, int64_t row, int64_t column) {
  return part == CUBLAS_FILL_MODE_LOWER ? row >= column : row <= column;
}

class CublasRoutines : public Cublas {
 protected:
  // `call` gets alpha, a, beta and c.
  template <class T, class Scalar, class Call>
  void expect_rank_update(cublasFillMode_t part, cublasOperation_t of_a, cublasOperation_t of_mirror, Scalar alpha,
                          Scalar beta, const Call& call) {
    const OnDevice<T> a(1);
    const OnDevice<T> c(2);
    std::vector<T> expected = c.host;
    for (int64_t place = 0; place < int64_t{kM} * kM; ++place) {
      const auto [column, row] = std::div(place, int64_t{kM});
      if (!holds(part, row, column)) continue;
      T sum = 0;
      for (int t = 0; t < kK; ++t) sum += a.at(of_a, 0, row, t) * a.at(of_mirror, 0, t, column);
      T& entry = expected[column * kLeading + row];
      entry = alpha * sum + beta * entry;
      // A Hermitian update has real scalars, and makes the diagonal real.
      if (!std::is_same_v<T, Scalar> && row == column) entry = std::real(entry);
    }
    expect_taken(alpha, beta, [&](auto first, auto second) { return call(first, a.data(), second, c.data()); });
    EXPECT_EQ(c.download(), expected);
  }

  // The right-hand sides are made from a solution of small integers, and alpha is 2. `call` gets alpha, a and b.
  template <class T, class Call>
  void expect_solve(cublasSideMode_t side, cublasFillMode_t part, cublasOperation_t of_a, cublasDiagType_t diagonal,
                    int batches, const Call& call) {
    OnDevice<T> given(1);
    OnDevice<T> meant(1);
    for (int64_t place = 0; place < kBatches * kStride; ++place) {
      const auto [column, row] = std::div(place % kStride, int64_t{kLeading});
      const bool is_read = holds(part, row, column) && (row != column || diagonal == CUBLAS_DIAG_NON_UNIT);
      if (row == column) given.host[place] = meant.host[place] = row % 2 == 0 ? -2 : 4;
      if (is_read) continue;
      given.host[place] = NAN;
      meant.host[place] = row == column ? 1 : 0;
    }
    given.upload();
    const OnDevice<T> x(2);
    OnDevice<T> b(2);
    const bool is_left = side == CUBLAS_SIDE_LEFT;
    for (int64_t place = 0; place < int64_t{batches} * kM * kN; ++place) {
      const int batch = static_cast<int>(place / kM / kN);
      const auto [column, row] = std::div(place % (int64_t{kM} * kN), int64_t{kM});
      T sum = 0;
      for (int t = 0; t < (is_left ? kM : kN); ++t) {
        sum += is_left ? meant.at(of_a, batch, row, t) * x.at(CUBLAS_OP_N, batch, t, column)
                       : x.at(CUBLAS_OP_N, batch, row, t) * meant.at(of_a, batch, t, column);
      }
      b.host[batch * kStride + column * kLeading + row] = sum / 2.0;
    }
    b.upload();
    expect_taken(T{2}, T{}, [&](auto alpha, auto) { return call(alpha, given.data(), b.data()); });
    EXPECT_EQ(b.download(), x.host);
  }

  // a is kM by kK. `call` gets alpha, a, x, beta and y.
  template <class T, class Call>
  void expect_vector(cublasOperation_t of_a, int x_step, int y_step, int batches, T alpha, T beta,
                     const Call& call) {
    const OnDevice<T> a(1);
    const OnDevice<T> x(2);
    const OnDevice<T> y(3);
    const auto [rows, terms] = of_a == CUBLAS_OP_N ? std::pair(kM, kK) : std::pair(kK, kM);
    std::vector<T> expected = y.host;
    for (int batch = 0; batch < batches; ++batch) {
      const auto place = [&](int64_t i, int64_t length, int64_t step) {
        return batch * kStride + (step > 0 ? i : i + 1 - length) * step;
      };
      for (int row = 0; row < rows; ++row) {
        T sum = 0;
        for (int t = 0; t < terms; ++t) sum += a.at(of_a, batch, row, t) * x.host[place(t, terms, x_step)];
        T& entry = expected[place(row, rows, y_step)];
        entry = alpha * sum + beta * entry;
      }
    }
    expect_taken(alpha, beta,
                 [&](auto first, auto second) { return call(first, a.data(), x.data(), second, y.data()); });
    EXPECT_EQ(y.download(), expected);
  }
};

TEST_P(CublasRoutines, RankUpdatesWriteOneTriangle) {
  constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
  constexpr cublasFillMode_t kUpper = CUBLAS_FILL_MODE_UPPER;
  expect_rank_update<double>(
      kLower, CUBLAS_OP_N, CUBLAS_OP_T, -1.0, 1.0, [&](auto alpha, auto a, auto beta, auto c) {
        return cublasDsyrk(handle_, kLower, CUBLAS_OP_N, kM, kK, alpha, a, kLeading, beta, c, kLeading);
      });
  expect_rank_update<Complex>(
      kUpper, CUBLAS_OP_T, CUBLAS_OP_N, Complex(2, -1), Complex(0, 3), [&](auto alpha, auto a, auto beta, auto c) {
        return cublasZsyrk_64(handle_, kUpper, CUBLAS_OP_T, kM, kK, alpha, a, kLeading, beta, c, kLeading);
      });
  expect_rank_update<Complex>(
      kUpper, CUBLAS_OP_N, CUBLAS_OP_C, 2.0, -3.0, [&](auto alpha, auto a, auto beta, auto c) {
        return cublasZherk(handle_, kUpper, CUBLAS_OP_N, kM, kK, alpha, a, kLeading, beta, c, kLeading);
      });
}

TEST_P(CublasRoutines, SolvesReadOneTriangle) {
  const auto expect = [&]<class T>(T, int batches, auto call, auto... options) {
    expect_solve<T>(options..., batches,
                    [&](auto alpha, auto a, auto b) { return call(a, b, handle_, options..., kM, kN, alpha); });
  };
  expect(
      0.0, 1, [](auto a, auto b, auto... head) { return cublasDtrsm(head..., a, kLeading, b, kLeading); },
      CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT);
  expect(
      Complex(), 1, [](auto a, auto b, auto... head) { return cublasZtrsm_64(head..., a, kLeading, b, kLeading); },
      CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_C, CUBLAS_DIAG_UNIT);
  expect(
      0.0, kBatches,
      [](auto a, auto b, auto... head) {
        return cublasDtrsmBatched(head..., Listed(a).data(), kLeading, Listed(b).data(), kLeading, kBatches);
      },
      CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT);
}

// As in a blocked factorisation, where the columns of the two interleave.
TEST_P(CublasRoutines, ASolveMayTakeBlocksOfOneMatrix) {
  constexpr int kOrder = 5;
  const OnDevice<double> whole(1);
  const OnDevice<double> twin(1);
  for (double* b : {whole.data(), twin.data()}) {
    expect_taken(2.0, 0.0, [&](auto alpha, auto) {
      return cublasDtrsm(handle_, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_T, CUBLAS_DIAG_UNIT,
                         kLeading - kOrder, kOrder, alpha, whole.data(), kLeading, b + kOrder, kLeading);
    });
  }
  EXPECT_EQ(whole.download(), twin.download());
  EXPECT_NE(whole.download(), whole.host);
}

// The settings are read once, so this needs a new process.
TEST_P(CublasRoutines, UnderNormwiseTheFirstCallThatIsPassedOnIsWarnedOf) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto pass_on_twice = [&] {
    setenv("KERNELC_FP64", "auto", 1);
    setenv("KERNELC_ACCURACY", "normwise", 1);
    const OnDevice<double> x(1);
    const double* one = GetParam() == CUBLAS_POINTER_MODE_DEVICE ? x.data() : x.host.data();
    double* const y = x.data() + kStride;
    cublasDgemv(handle_, CUBLAS_OP_N, kM, kK, one, x.data(), kLeading, x.data(), 1, one, y, 1);
    dgemm()(one, x.data(), x.data(), one, y);
    std::_Exit(idle_cublas_products);
  };
  EXPECT_EXIT(pass_on_twice(), ::testing::ExitedWithCode(2),
              "^kernelc-blas: warning: cublasDgemv is passed on [^\n]* meets the normwise contract[^\n]*\n$");
}

TEST_P(CublasRoutines, VectorsHaveAnyIncrement) {
  expect_vector(CUBLAS_OP_N, 1, -2, 1, 1.0, 0.0, [&](auto alpha, auto a, auto x, auto beta, auto y) {
    return cublasDgemv(handle_, CUBLAS_OP_N, kM, kK, alpha, a, kLeading, x, 1, beta, y, -2);
  });
  expect_vector(CUBLAS_OP_C, -3, 1, 1, Complex(2, -1), Complex(2, -1),
                [&](auto alpha, auto a, auto x, auto beta, auto y) {
                  return cublasZgemv_64(handle_, CUBLAS_OP_C, kM, kK, alpha, a, kLeading, x, -3, beta, y, 1);
                });
  expect_vector(CUBLAS_OP_T, -2, -3, kBatches, -1.0, 1.0, [&](auto alpha, auto a, auto x, auto beta, auto y) {
    return cublasDgemvBatched(handle_, CUBLAS_OP_T, kM, kK, alpha, Listed(a).data(), kLeading, Listed(x).data(), -2,
                              beta, Listed(y).data(), -3, kBatches);
  });
  expect_vector(CUBLAS_OP_N, 2, 1, kBatches, -1.0, 1.0, [&](auto alpha, auto a, auto x, auto beta, auto y) {
    return cublasDgemvStridedBatched(handle_, CUBLAS_OP_N, kM, kK, alpha, a, kLeading, kStride, x, 2, kStride, beta,
                                     y, 1, kStride, kBatches);
  });
}

TEST_P(CublasRoutines, IllegalOptionsAreLeftToCublas) {
  const OnDevice<double> x(1);
  const double* one = GetParam() == CUBLAS_POINTER_MODE_DEVICE ? x.data() : x.host.data();
  double* const y = x.data() + kStride;
  cublasDsyrk(handle_, CUBLAS_FILL_MODE_FULL, CUBLAS_OP_N, kM, kK, one, x.data(), kLeading, one, y, kLeading);
  cublasDgemv(handle_, CUBLAS_OP_N, kM, kK, one, x.data(), kLeading, x.data(), 0, one, y, 1);
  cublasDtrsm(handle_, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_CONJG, CUBLAS_DIAG_UNIT, kM, kN, one,
              x.data(), kLeading, y, kLeading);
  EXPECT_EQ(idle_cublas_products, 3);
  EXPECT_EQ(x.download(), x.host);
}

INSTANTIATE_TEST_SUITE_P(PointerModes, CublasRoutines,
                         ::testing::Values(CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE));

}  // namespace
}  // namespace kernelc::testing
