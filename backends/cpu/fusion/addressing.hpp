// Runs the part of a fused expression that finds places, with its `load_at`, `store_at` and `check_index`.
//
// It traces rows in segments (segment.hpp) where it can. No coordinate is then computed for a single place, and
// elements move as they do for a plain `load`. Where rows are short, or each place has an index of its own, it
// computes a run of each coordinate and moves elements one at a time.
#pragma once

#include "backends/cpu/fusion/interpreter.hpp"

namespace kernelc::cpu {

// It lasts for one call of Evaluator::run, whose planes and number of columns it is given.
class Addressing {
 public:
  Addressing(const Evaluator& evaluator, const Evaluator::Plane* planes, int64_t columns);

  // Whether all rows have the same segments, with the same coordinates.
  bool are_rows_alike() const { return are_rows_alike_; }
  // The length of the segment from this place on, or 0 if it is irregular.
  int64_t trace_from(int64_t row, int64_t column);
  // Points the compiled loop's streams at that segment, if all in it is contiguous or the same throughout.
  bool stream_segment(int64_t column);

  // Fills the runs that the other instructions read.
  void load(const Evaluator::Patch& patch);
  // Does each `store_at` for the patch that was loaded last.
  void store(const Evaluator::Patch& patch);

 private:
  using Patch = Evaluator::Patch;
  using Step = Interpreter::AddressStep;

  // Part of a segment: `count` places from its place `skipped` on, which lie in a run from `at` on.
  struct Piece {
    int64_t skipped;
    int64_t at;
    int64_t count;
  };

  Line* lines() const { return reinterpret_cast<Line*>(evaluator_.values_ + interpreter_.run_count_); }
  const uint64_t* computed_axes(const Step& step) const;
  void report(int64_t place) const;

  // In segments.
  void trace(int64_t row, int64_t column);
  Line line_of(const Step& step);
  Line element_along(const Step& step, Line offsets);
  Line origins(const Step& step) const;
  std::optional<Line> offsets_of(const Step& step);
  template <class Visit>
  void each_piece(const Patch& patch, const Visit& visit);
  void load_piece(const Step& step, const Piece& piece, bool is_whole_patch);

  // A place at a time.
  void load_places(const Patch& patch) const;
  void move_elements(const Step& step, const Patch& patch, char* run) const;

  const Evaluator& evaluator_;
  const Interpreter& interpreter_;
  const Evaluator::Plane* planes_;
  int64_t columns_;
  bool are_rows_alike_ = true;
  bool is_traced_ = false;  // of the patch that was loaded last
  int64_t row_ = -1;        // where the segment starts
  int64_t column_ = 0;
  Segment segment_{0};
};

}  // namespace kernelc::cpu
