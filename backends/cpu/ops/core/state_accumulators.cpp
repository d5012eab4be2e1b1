// The accumulators that stand on the states of numerics/functions/reduction_states.hpp, which GPUs use too.
#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "backends/cpu/ops/core/accumulator.hpp"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cpu {
namespace {

// Independent states that a loop works on together, to hide the latency of adding.
constexpr int kInterleaved = 4;
// A shorter run of terms doesn't repay the setting up of a faster loop.
constexpr int64_t kLongRun = 32;

template <class T>
T* handed_row(Handed rows, int64_t row) {
  return static_cast<T*>(rows.data) + row * rows.stride;
}

template <class State, class Term>
void add_terms(State& state, const Term* terms, int64_t count) {
  State own = state;
  int64_t i = 0;
  // The compiler may reorder integer arithmetic, and so vectorises the plain loop by itself.
  if (std::is_floating_point_v<Term> && count >= kLongRun) {
    std::array<State, kInterleaved> chains{};
    for (; i + kInterleaved <= count; i += kInterleaved) {
      KC_UNROLL
      for (int c = 0; c < kInterleaved; ++c) chains[c].add(terms[i + c]);
    }
    for (const State& chain : chains) own.merge(chain);
  }
  for (; i < count; ++i) own.add(terms[i]);
  state = own;
}

// An array of states, whose results are handed on as `Result`.
template <class State, class Result, class Interface>
class StateArray : public Interface {
 public:
  int64_t bytes_for(int64_t count) const final { return round_up(count * int64_t{sizeof(State)}, 64); }
  void clear(States states) const final { std::uninitialized_fill_n(array_of(states), states.count, State{}); }

  void merge(States states, const void* others) const final {
    for (int64_t i = 0; i < states.count; ++i) array_of(states)[i].merge(static_cast<const State*>(others)[i]);
  }

  void write_results(States states, int64_t count, void* results) const final {
    for (int64_t i = 0; i < count; ++i)
      static_cast<Result*>(results)[i] = static_cast<Result>(array_of(states)[i].result());
  }

 protected:
  static State* array_of(States states) { return static_cast<State*>(states.memory); }
};

template <class State, class Term>
class StateAccumulator final : public StateArray<State, Term, ScanAccumulator> {
 public:
  void add(States states, const TermPatch& patch) const override {
    State* all = this->array_of(states);
    const int64_t columns = patch.columns;
    for (int64_t row = 0; row < patch.rows; ++row) {
      const Term* terms = handed_row<Term>(patch.terms, row);
      if (patch.goes_down) {
        for (int64_t column = 0; column < columns; ++column) all[column].add(terms[column]);
      } else {
        add_terms(all[row], terms, columns);
      }
    }
  }

  void scan(States states, const TermPatch& patch, ScanAccumulator::Order order, Handed results) const override {
    const auto loop = order.exclusive ? scan_patch<true> : scan_patch<false>;
    loop(this->array_of(states), patch, order.reverse, results);
  }

 private:
  template <bool Exclusive>
  [[gnu::always_inline]] static Term advance(State& state, Term term) {
    const State before = state;
    state.add(term);
    return static_cast<Term>((Exclusive ? before : state).result());
  }

  template <bool Exclusive>
  static void scan_patch(State* states, const TermPatch& patch, bool reverse, Handed results) {
    if (patch.goes_down) return scan_columns<Exclusive>(states, patch, reverse, results);
    int64_t row = 0;
    for (; row + kInterleaved <= patch.rows; row += kInterleaved)
      scan_rows<Exclusive, kInterleaved>(states, patch, reverse, results, row);
    for (; row < patch.rows; ++row) scan_rows<Exclusive, 1>(states, patch, reverse, results, row);
  }

  template <bool Exclusive, int Rows>
  static void scan_rows(State* states, const TermPatch& patch, bool reverse, Handed results, int64_t first) {
    const Handed terms = patch.terms;
    std::array<State, Rows> own;
    std::copy_n(states + first, Rows, own.begin());
    for (int64_t left = patch.columns, at = reverse ? left - 1 : 0; left > 0; --left, at += reverse ? -1 : 1) {
      KC_UNROLL
      for (int i = 0; i < Rows; ++i)
        handed_row<Term>(results, first + i)[at] =
            advance<Exclusive>(own[i], handed_row<Term>(terms, first + i)[at]);
    }
    std::ranges::copy(own, states + first);
  }

  template <bool Exclusive>
  static void scan_columns(State* states, const TermPatch& patch, bool reverse, Handed results) {
    const int64_t columns = patch.columns;
    for (int64_t step = 0; step < patch.rows; ++step) {
      const int64_t row = reverse ? patch.rows - 1 - step : step;
      const Term* terms = handed_row<Term>(patch.terms, row);
      Term* running = handed_row<Term>(results, row);
      for (int64_t column = 0; column < columns; ++column)
        running[column] = advance<Exclusive>(states[column], terms[column]);
    }
  }
};

template <class Term, bool Highest>
class PositionAccumulator final : public StateArray<numerics::PositionState<Term, Highest>, int64_t, Accumulator> {
 public:
  explicit PositionAccumulator(const Machine& machine) : kernels_(solver_kernels(machine)) {}

  void add(States states, const TermPatch& patch) const override {
    State* all = this->array_of(states);
    const int64_t step = patch.companion->strides[kColumnAxis];
    for (int64_t row = 0; row < patch.rows; ++row) {
      const Term* terms = handed_row<Term>(patch.terms, row);
      const int64_t first = patch.corner + row * patch.companion->strides[kRowAxis];
      if (!patch.goes_down && patch.columns >= kLongRun) {
        add_long_run(all[row], terms, patch.columns, first, step);
        continue;
      }
      for (int64_t column = 0; column < patch.columns; ++column)
        all[patch.goes_down ? column : row].add(terms[column], first + column * step);
    }
  }

 private:
  using State = numerics::PositionState<Term, Highest>;

  // A vector loop finds the run's extreme. Its place is looked for only if it can win, which is rare in a long row.
  void add_long_run(State& state, const Term* terms, int64_t count, int64_t first, int64_t step) const {
    const Term extreme = extreme_of(terms, count);
    State hoped = state;
    hoped.add(extreme, first);
    if (hoped.position != first) return;
    const Term* found = std::find_if(terms, terms + count, [=](Term x) { return x == extreme || std::isnan(x); });
    state.add(extreme, first + (found - terms) * step);
  }

  Term extreme_of(const Term* terms, int64_t count) const {
    if constexpr (std::is_floating_point_v<Term>) {
      ReductionState state{Highest ? -INFINITY : INFINITY};
      kernels_.of<Term>().fold(Highest ? ReduceKind::kMax : ReduceKind::kMin, terms, count, state);
      return static_cast<Term>(state[0]);
    } else {
      numerics::ExtremumState<Term, Highest> state;
      add_terms(state, terms, count);
      return state.result();
    }
  }

  const SolverKernels& kernels_;
};

// Calls make with a value of the working type.
template <class Make>
auto with_term_type(kc_element working, const Make& make) {
  if (working == KC_ELEMENT_F64) return make(double{});
  if (working == KC_ELEMENT_F32) return make(float{});
  return working == KC_ELEMENT_I64 ? make(int64_t{}) : make(int32_t{});
}

}  // namespace

std::unique_ptr<ScanAccumulator> make_state_accumulator(ReduceKind kind, kc_element working) {
  using namespace numerics;
  return with_term_type(working, [&]<class Term>(Term) -> std::unique_ptr<ScanAccumulator> {
    // On a CPU, f64 costs less than compensating an f32 sum would.
    using Wide = std::conditional_t<std::is_floating_point_v<Term>, double, Term>;
    if (kind == ReduceKind::kSum) return std::make_unique<StateAccumulator<SumState<Wide>, Term>>();
    if (kind == ReduceKind::kProd) return std::make_unique<StateAccumulator<ProductState<Wide>, Term>>();
    if (kind == ReduceKind::kMax) return std::make_unique<StateAccumulator<ExtremumState<Term, true>, Term>>();
    return std::make_unique<StateAccumulator<ExtremumState<Term, false>, Term>>();
  });
}

std::unique_ptr<Accumulator> make_position_accumulator(const Machine& machine, ReduceKind kind,
                                                       kc_element working) {
  return with_term_type(working, [&]<class Term>(Term) -> std::unique_ptr<Accumulator> {
    if (kind == ReduceKind::kArgmax) return std::make_unique<PositionAccumulator<Term, true>>(machine);
    return std::make_unique<PositionAccumulator<Term, false>>(machine);
  });
}

}  // namespace kernelc::cpu
