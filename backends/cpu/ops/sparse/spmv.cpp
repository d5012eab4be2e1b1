// The op `sparse.spmv`. A task takes some runs of the format for one vector. The pieces of hubs leave their sums in
// scratch, and are added in their order.
#include <numeric>
#include <utility>

#include "backends/common/ops/sparse/spmv.hpp"
#include "backends/cpu/core/emulated_sum.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "backends/cpu/ops/sparse/exact_rows.hpp"
#include "backends/cpu/ops/sparse/format.hpp"
#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::cpu {
namespace {

using backends::SpmvOp;

constexpr int64_t kTaskRuns = 32;

// One vector of a launch.
struct VectorProduct {
  bool is_contiguous() const { return side.header->in_host_order && value_stride == 1 && x_stride == 1; }

  SparseSide side;
  const void* values;
  int64_t value_stride;
  const void* x;
  int64_t x_stride;
};

template <class T>
double widened(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return x;
  } else {
    return x.to_float();
  }
}

template <class Value, class Element>
auto terms_of(const VectorProduct& product, int32_t first) {
  return [&product, first](int64_t i) {
    const SparseSide& side = product.side;
    const int64_t place = side.header->in_host_order ? first + i : side.places[first + i];
    return std::pair(
        widened(static_cast<const Value*>(product.values)[place * product.value_stride]),
        widened(static_cast<const Element*>(product.x)[side.neighbours[first + i] * product.x_stride]));
  };
}

// Two chains hide the latency of a long row's additions, and cost a short one nothing.
template <class Term>
[[gnu::always_inline]] inline double native_sum(int64_t count, const Term& term) {
  double sums[2] = {};
  int64_t i = 0;
  for (; i + 2 <= count; i += 2) {
    for (int chain = 0; chain < 2; ++chain) {
      const auto [value, x] = term(i + chain);
      sums[chain] += value * x;
    }
  }
  if (i < count) sums[0] += term(i).first * term(i).second;
  return sums[0] + sums[1];
}

// Row i has the entries from bounds[i] up to bounds[i + 1]. Narrow types are summed in f64.
using SumVectorRows = void (*)(const VectorProduct& product, const int32_t* bounds, int64_t rows, double* sums);

template <class Value, class Element>
void sum_rows(const VectorProduct& product, const int32_t* bounds, int64_t rows, double* sums) {
  if (!product.is_contiguous()) {
    for (int64_t row = 0; row < rows; ++row)
      sums[row] = native_sum(bounds[row + 1] - bounds[row], terms_of<Value, Element>(product, bounds[row]));
    return;
  }
  const auto* x = static_cast<const Element*>(product.x);
  for (int64_t row = 0; row < rows; ++row) {
    const auto* values = static_cast<const Value*>(product.values) + bounds[row];
    const int32_t* columns = product.side.neighbours + bounds[row];
    sums[row] = native_sum(bounds[row + 1] - bounds[row],
                           [&](int64_t i) { return std::pair(widened(values[i]), widened(x[columns[i]])); });
  }
}

template <class Visit>
SumVectorRows with_narrow_type(kc_element element, const Visit& visit) {
  if (element == KC_ELEMENT_F16) return visit(numerics::F16{});
  return element == KC_ELEMENT_BF16 ? visit(numerics::BF16{}) : visit(float{});
}

SumVectorRows native_loop(const SpmvOp& op) {
  if (op.element == KC_ELEMENT_F64) return sum_rows<double, double>;
  return with_narrow_type(op.types.values.element, [&]<class Value>(Value) {
    return with_narrow_type(op.element,
                            []<class Element>(Element) -> SumVectorRows { return sum_rows<Value, Element>; });
  });
}

class Spmv : public OperationOf<SpmvOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    return team(launch).scratch_bytes() + most_pieces(launch.sizes.entries) * piece_bytes();
  }

  void run(const Launch& launch) const override {
    const SpmvOp::Vectors vectors = SpmvOp::bind(launch, epilogue_.slots());
    for (int64_t head = 0; head < vectors.heads; ++head) {
      for (int64_t feature = 0; feature < vectors.features; ++feature) multiply(launch, vectors, head, feature);
    }
  }

 private:
  static constexpr int64_t kSumBytes = kTaskRuns * kRunRows * sizeof(double);

  int64_t piece_bytes() const { return op_.is_exact ? sizeof(LongSum) : sizeof(double); }

  Team team(const Launch& launch) const {
    const kc_operand& format = launch.format;
    const double each = op_.method == backends::Method::kNative ? 2 : 12;
    return {machine_, static_cast<double>(format.shape[0] + format.shape[2]) * each,
            kSumBytes + epilogue_.scratch_bytes()};
  }

  // One thread's work on one vector. It collects the sums of consecutive rows, so that the epilogue gets many.
  class Worker {
   public:
    Worker(const Spmv& step, const SpmvOp::Vectors& vectors, const Place& origin, char* scratch)
        : is_f64_(step.op_.element == KC_ELEMENT_F64),
          sums_(reinterpret_cast<double*>(scratch)),
          evaluator_(step.epilogue_, vectors.epilogue, scratch + kSumBytes),
          first_(origin) {}

    double* room_for(int64_t row, int64_t rows) {
      if (row != first_.at[kColumnAxis] + count_) finish();
      if (count_ == 0) first_.at[kColumnAxis] = row;
      return sums_ + std::exchange(count_, count_ + rows);
    }

    void finish() {
      for (int64_t i = 0; i < count_ && !is_f64_; ++i) {
        const auto narrow = static_cast<float>(sums_[i]);
        __builtin_memcpy(reinterpret_cast<char*>(sums_) + i * sizeof narrow, &narrow, sizeof narrow);
      }
      evaluator_.run(first_, 1, std::exchange(count_, 0), {sums_});
    }

   private:
    bool is_f64_;
    double* sums_;
    Evaluator evaluator_;
    Place first_;
    int64_t count_ = 0;
  };

  void multiply(const Launch& launch, const SpmvOp::Vectors& vectors, int64_t head, int64_t feature) const {
    const Place origin = place_of({head, feature, 0});
    const auto at = [](const Strided& tensor, const Place& place, kc_element element) {
      return static_cast<const char*>(tensor.data) + place.offset_in(tensor) * backends::bytes_of(element);
    };
    const VectorProduct product{
        SparseSide::by_rows(launch.format), at(vectors.values, place_of({0, head}), op_.types.values.element),
        vectors.values.strides[kRowAxis], at(vectors.x, origin, op_.element), vectors.x.strides[kColumnAxis]};
    const SparseSide& side = product.side;
    const Team threads = team(launch);
    void* pieces = static_cast<char*>(launch.scratch) + threads.scratch_bytes();
    threads.run(launch, divide_up(side.header->runs, kTaskRuns), [&](int64_t task, char* scratch) {
      Worker worker(*this, vectors, origin, scratch);
      for (int64_t i = task * kTaskRuns; i < lesser<int64_t>((task + 1) * kTaskRuns, side.header->runs); ++i) {
        const Run& run = side.runs[i];
        if (run.piece != Run::kWholeRows) {
          sum_piece(launch, product, run, pieces);
        } else {
          sum(launch, product, side.offsets + run.row, run.rows, worker.room_for(run.row, run.rows));
        }
      }
      worker.finish();
    });
    threads.run(launch, divide_up(side.header->hubs, kTaskRuns), [&](int64_t task, char* scratch) {
      Worker worker(*this, vectors, origin, scratch);
      for (int64_t i = task * kTaskRuns; i < lesser<int64_t>((task + 1) * kTaskRuns, side.header->hubs); ++i)
        *worker.room_for(side.hubs[i].row, 1) = merged(side.hubs[i], pieces);
      worker.finish();
    });
  }

  void sum_exactly(const VectorProduct& product, const int32_t* bounds, int64_t rows, double* sums) const {
    if (!product.is_contiguous())
      return sum_rows_exactly(kernels_, terms_of<double, double>(product, 0), bounds, rows, sums);
    const auto* values = static_cast<const double*>(product.values);
    const auto* x = static_cast<const double*>(product.x);
    const int32_t* columns = product.side.neighbours;
    sum_rows_exactly(kernels_, [=](int64_t i) { return std::pair(values[i], x[columns[i]]); }, bounds, rows, sums);
  }

  void sum(const Launch& launch, const VectorProduct& product, const int32_t* bounds, int64_t rows,
           double* sums) const {
    if (op_.method == backends::Method::kNative) return native_(product, bounds, rows, sums);
    int64_t rejected = 0;
    if (op_.is_exact) {
      sum_exactly(product, bounds, rows, sums);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        sums[row] =
            emulated_sum(bounds[row + 1] - bounds[row], terms_of<double, double>(product, bounds[row]), rejected);
      }
    }
    count_emulated(launch, rows, rejected);
  }

  void sum_piece(const Launch& launch, const VectorProduct& product, const Run& run, void* pieces) const {
    const int32_t bounds[] = {run.first, run.first + run.entries};
    if (!op_.is_exact) return sum(launch, product, bounds, 1, static_cast<double*>(pieces) + run.piece);
    add_entries(kernels_, terms_of<double, double>(product, 0), bounds[0], bounds[1],
                *new (static_cast<LongSum*>(pieces) + run.piece) LongSum);
  }

  double merged(const Hub& hub, void* pieces) const {
    if (!op_.is_exact) {
      const double* sums = static_cast<double*>(pieces) + hub.first_piece;
      return std::accumulate(sums, sums + hub.pieces, 0.0);
    }
    LongSum* sums = static_cast<LongSum*>(pieces) + hub.first_piece;
    for (int32_t piece = 1; piece < hub.pieces; ++piece) sums->merge(sums[piece]);
    return sums->rounded();
  }

  const SolverKernels& kernels_ = solver_kernels(machine_);
  const SumVectorRows native_ = native_loop(op_);
  const Interpreter epilogue_{machine_, op_.epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_sparse_spmv(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Spmv>(machine, op);
}

}  // namespace kernelc::cpu
