// The op `residue.product`: the digits' products, reduced as each tile leaves the registers. A task is one block of
// the result, for one residue or one of the guard's sums.
#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "numerics/ozaki/digits.hpp"

namespace kernelc::cpu {
namespace {

// Each encoding of a guard's sum loses a little, so sums stay whole for as many real terms as an int32 holds.
constexpr int64_t kGuardTerms = int64_t{1} << 17;
// They are held for this many rows at a time.
constexpr int64_t kGuardRows = 64;

// What one thread's scratch holds, in words.
struct Room {
  int64_t columns;  // of a block of b, which stays in the second cache
  int64_t wide_a;
  int64_t wide_b;

  int64_t words() const { return wide_a + wide_b + kGuardRows * columns; }
};

struct Block {
  int64_t batch;
  int64_t top;
  int64_t bottom;
  int64_t left;
  int64_t right;
};

// The work of one launch.
class Multiplier {
 public:
  Multiplier(const backends::ResidueProductOp::Launch& launch, const DigitKernels& kernels,
             const numerics::Scheme& scheme, const Room& room, const numerics::Triangle& triangle)
      : kernels_(kernels),
        scheme_(scheme),
        room_(room),
        triangle_(triangle),
        a_(launch.a_digits, kernels, scheme, 0),
        b_(launch.b_digits, kernels, scheme, 1),
        residues_(launch.residues, kernels, scheme),
        choice_(choice_in(launch.choice)),
        first_term_(launch.first_k),
        terms_(launch.sizes.slice_k) {}

  int64_t jobs() const { return int64_t{choice_.count + 2} * parts_; }

  // The guard's jobs come first, and then the moduli with the most products, so that short tasks come last.
  void run(int64_t job, const Block& block, Word* scratch) const {
    const auto kind = static_cast<int>(job / parts_);
    const auto part = static_cast<int>(job % parts_);
    if (kind == 0) {
      add_guard(a_.magnitude_plane(), residues_.magnitude_plane(), part, choice_.magnitude_terms, block, scratch);
    } else if (kind == 1) {
      add_guard(a_.pattern_plane(), residues_.pattern_plane(), part, choice_.pattern_terms, block, scratch);
    } else {
      add_modulus(choice_.count + 1 - kind, part, block, scratch);
    }
  }

 private:
  // Calls visit(row, column, a, b, terms) for each tile, with panels that are ready for multiply_digits.
  template <class Visit>
  void for_each_tile(int a_plane, int b_plane, const Block& block, int64_t term, int64_t end, Word* scratch,
                     const Visit& visit) const {
    if (!triangle_.meets(block.top, block.left, block.bottom - block.top, block.right - block.left)) return;
    const int64_t size_k = round_up(lesser<int64_t>(kernels_.digit_terms, end - term), kTermUnit);
    const int64_t words = size_k / kWordBytes;
    const bool widens = kernels_.widen != nullptr;
    const auto wide_b = [&](int64_t j) {
      return scratch + room_.wide_a + (j - block.left) * words * kernels_.widening;
    };
    for (int64_t j = block.left; widens && j < block.right; j += b_.height()) {
      kernels_.widen(b_.at(b_plane, block.batch, j, term), b_.height() * words, true, wide_b(j));
    }
    // Widening reads a panel in one burst, so each tile fetches its share of the next.
    const int64_t share =
        widens ? divide_up(a_.height() * words, divide_up(block.right - block.left, b_.height())) : 0;
    for (int64_t i = block.top; i < block.bottom; i += a_.height()) {
      if (!triangle_.meets(i, block.left, a_.height(), block.right - block.left)) continue;
      const Word* a = a_.at(a_plane, block.batch, i, term);
      if (widens) kernels_.widen(a, a_.height() * words, false, scratch);
      const Word* next_a = a_.at(a_plane, block.batch, i + a_.height(), term);
      for (int64_t j = block.left; j < block.right; j += b_.height(), next_a += share) {
        prefetch(next_a, share);
        if (!triangle_.meets(i, j, a_.height(), b_.height())) continue;
        visit(i, j, widens ? scratch : a, widens ? wide_b(j) : b_.at(b_plane, block.batch, j, term), size_k);
      }
    }
  }

  void add_modulus(int index, int image, const Block& block, Word* scratch) const {
    const int modulus = scheme_.moduli[index];
    const Reducer reducer = Reducer::onto(0, modulus);
    const int first_plane =
        numerics::products_before(scheme_, index) + image * numerics::products_of(scheme_, index);
    const int residue_plane = residue_planes_before(scheme_, index) + image;
    // One line more, since a tile need not begin one.
    const int64_t tile_words = (a_.height() * b_.height() + kLineBytes) / kWordBytes;
    bool add = first_term_ > 0;
    for (int product = 0; product < numerics::products_of(scheme_, index); ++product) {
      const double weight = numerics::product_weight(modulus, scheme_.radices[index], product);
      const auto reduce = [&](int64_t i, int64_t j, const Word* a, const Word* b, int64_t size_k) {
        alignas(64) int32_t sums[kMostTileEntries];
        Word* low = residues_.tile(residue_plane, block.batch, i, j);
        Word* high = needs_high_bytes(modulus) ? low + parts_ * residues_.plane_words() : nullptr;
        prefetch(low, tile_words);
        if (high != nullptr) prefetch(high, tile_words);
        kernels_.multiply_digits(a, b, size_k, false, sums);
        kernels_.reduce(sums, reducer, weight, add, {low, high});
      };
      for (int64_t term = 0; !add || term < terms_; term += kernels_.digit_terms, add = true) {
        for_each_tile(first_plane + product, first_plane + product, block, term, terms_, scratch, reduce);
      }
    }
  }

  // `covered` counts from the first term of the whole sum. The planes are those of the real part.
  void add_guard(int plane, int code_plane, int part, int64_t covered, const Block& whole, Word* scratch) const {
    const int64_t size_k = lesser(covered - first_term_, terms_);
    const int64_t held_terms = kGuardTerms / parts_;
    auto* held = reinterpret_cast<int32_t*>(scratch + room_.wide_a + room_.wide_b);
    for (Block block = whole; block.top < whole.bottom; block.top += kGuardRows) {
      block.bottom = lesser(block.top + kGuardRows, whole.bottom);
      for (int64_t term = 0; term < size_k; term += kernels_.digit_terms) {
        const int64_t next = term + kernels_.digit_terms;
        for (int a_part = 0; a_part < parts_; ++a_part) {
          const auto sum = [&](int64_t i, int64_t j, const Word* a, const Word* b, int64_t count) {
            int32_t* sums = held + (i - block.top) * room_.columns + (j - block.left) * a_.height();
            kernels_.multiply_digits(a, b, count, a_part > 0 || term % held_terms != 0, sums);
            if (a_part + 1 < parts_ || (next < size_k && next % held_terms != 0)) return;
            kernels_.encode_guard(sums, first_term_ > 0 || term >= held_terms,
                                  residues_.tile(code_plane + part, block.batch, i, j));
          };
          for_each_tile(plane + a_part, plane + (a_part ^ part), block, term, size_k, scratch, sum);
        }
      }
    }
  }

  const DigitKernels& kernels_;
  const numerics::Scheme& scheme_;
  int parts_ = numerics::parts_of(scheme_);
  Room room_;
  numerics::Triangle triangle_;
  Digits a_;
  Digits b_;
  Residues residues_;
  numerics::Choice choice_;
  int64_t first_term_;
  int64_t terms_;
};

class Product : public OperationOf<backends::ResidueProductOp> {
 public:
  using OperationOf::OperationOf;

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return Residues(operand, digit_kernels_, op_.scheme).bytes();
  }

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    constexpr int64_t kTasksForAThread = 16;
    const Shape shape(launch.residues);
    if (shape.entries() == 0 || choice_in(launch.choice).skips()) return;
    const Team team = team_for(launch);
    const Room room = room_for(launch);
    const Multiplier multiplier(launch, digit_kernels_, op_.scheme, room, backends::triangle_of(op_, launch));
    const int64_t across = divide_up(shape.columns, room.columns);
    const int64_t down =
        divide_up((team.size() - 1) * kTasksForAThread + 1, shape.batches * across * multiplier.jobs());
    const Grid grid(shape, even_block(shape.rows, down, kernels_.tile_rows),
                    even_block(shape.columns, across, digit_kernels_.digit_columns));
    team.run(launch, multiplier.jobs() * grid.count(), [&](int64_t task, char* scratch) {
      const auto [batch, top, left] = grid[task % grid.count()];
      const Block block{batch, top, lesser(top + grid.height(), shape.rows), left,
                        lesser(left + grid.width(), shape.columns)};
      multiplier.run(task / grid.count(), block, reinterpret_cast<Word*>(scratch));
    });
  }

 private:
  Room room_for(const Launch& launch) const {
    const bool widens = digit_kernels_.widen != nullptr;
    const int64_t column_bytes = int64_t{digit_kernels_.digit_terms} * digit_kernels_.widening;
    const int64_t scratch_for_a_column = (widens ? column_bytes : 0) + kGuardRows * kWordBytes;
    // A few columns' worth is left for a's panel.
    const int64_t affordable = Team::kScratchBudget / machine_.threads / scratch_for_a_column - kMostTileRows;
    const int64_t fitting = lesser(machine_.cache_bytes / 2 / column_bytes, affordable);
    const int64_t columns = lesser(whole_units(fitting, digit_kernels_.digit_columns),
                                   round_up(launch.sizes.n, digit_kernels_.digit_columns));
    const int64_t size_k = lesser<int64_t>(round_up(launch.sizes.slice_k, kTermUnit), digit_kernels_.digit_terms);
    const int64_t row_words = widens ? size_k / kWordBytes * digit_kernels_.widening : 0;
    return {columns, kernels_.tile_rows * row_words, columns * row_words};
  }

  Team team_for(const Launch& launch) const {
    const double cycles_for_an_entry =
        static_cast<double>(numerics::real_terms(op_.scheme, launch.sizes.slice_k + 64)) / kernels_.lanes;
    return {machine_, static_cast<double>(Shape(launch.residues).entries()) * cycles_for_an_entry,
            room_for(launch).words() * kWordBytes};
  }

  const DigitKernels& digit_kernels_ = *kernels_.digits;
};

}  // namespace

std::unique_ptr<Operation> make_residue_product(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Product>(machine, op);
}

}  // namespace kernelc::cpu
