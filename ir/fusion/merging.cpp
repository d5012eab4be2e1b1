#include "ir/fusion/merging.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include <set>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/transforms/cleanup.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using Ops = llvm::SetVector<Operation*>;

// A kernel keeps a fused expression's values in registers.
constexpr int kMostNumbers = 16;

// A merge looks at every op between its two, so a limit on their distance keeps the time for all merges linear.
constexpr int kFarthestMerge = 2048;

// A plugin's table of arguments has this many slots for tensors and indices, and for numbers. A computed coordinate
// takes two numbers, its axis's size and stride.
constexpr size_t kMostTensorSlots = 16;
constexpr size_t kMostNumberSlots = 31;
// The checks of a launch share one counter, of which a few bits tell them apart.
constexpr size_t kMostChecks = 15;

// ---- Order ----

// The op, and those before `place` that need its results. Nothing if `place` needs one of the latter.
std::optional<Ops> dependents_before(Operation* op, Operation* place) {
  Ops found;
  found.insert(op);
  for (size_t next = 0; next < found.size(); ++next) {
    for (Operation* nested : found[next]->getUsers()) {
      Operation* user = op->getBlock()->findAncestorOpInBlock(*nested);
      if (user == place && next > 0) return std::nullopt;
      if (user->isBeforeInBlock(place)) found.insert(user);
    }
  }
  return found;
}

Value memory_of(Value value) {
  while (const Value source = memory_source(value)) value = source;
  return value;
}

bool are_near(Operation* first, Operation* second) {
  for (int distance = 0; first != second && distance < kFarthestMerge; ++distance) first = first->getNextNode();
  return first == second;
}

// The first of the ops is the earliest.
bool would_pass_update(const Ops& ops, Operation* place) {
  llvm::DenseSet<Value> updated;
  for (Operation* passed = ops.front(); passed != place; passed = passed->getNextNode()) {
    if (is_update(passed) && !ops.contains(passed)) updated.insert(memory_of(passed->getResult(0)));
  }
  const auto check = [&](Operation* reader) {
    const auto is_updated = [&](Value operand) { return updated.contains(memory_of(operand)); };
    return mlir::WalkResult(mlir::failure(llvm::any_of(reader->getOperands(), is_updated)));
  };
  return !updated.empty() && llvm::any_of(ops, [&](Operation* op) { return op->walk(check).wasInterrupted(); });
}

// ---- Fused expressions ----

bool fits_arguments(const FusedExpr& expr, llvm::ArrayRef<Value> loaded) {
  const std::vector<FusedExpr::Instruction>& all = expr.instructions();
  const std::vector<bool> finds_places = expr.addressing();
  // A coordinate that is an `index` itself is only a stride, and loads that differ in no such stride share a slot.
  std::set<std::vector<std::string>> indexed;
  size_t tensors = expr.stores.size();
  size_t numbers = 0;
  size_t checks = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    const FusedExpr::Instruction& each = all[i];
    // A kernel starts its loads before it has any result of its own.
    if (each.opcode == "in" && finds_places[i]) return false;
    if (each.opcode == "load") ++(is_tensor(loaded[each.slot()]) ? tensors : numbers);
    if (each.opcode == "index") ++tensors;
    if (each.opcode == "check_index") ++checks;
    if (each.opcode != "load_at") continue;
    std::vector key{each.literal};
    for (const int coordinate : each.operands)
      key.push_back(all[coordinate].opcode == "index" ? all[coordinate].literal : "");
    if (indexed.insert(key).second) numbers += 2 * std::ranges::count(key, "");
  }
  return tensors + indexed.size() <= kMostTensorSlots && numbers <= kMostNumberSlots && checks <= kMostChecks;
}

// The fused expressions of the merged op.
class Merger {
 public:
  // The host comes first.
  explicit Merger(llvm::ArrayRef<Operation*> members)
      : Merger(members, std::vector<FusedParts>(members.begin(), members.end())) {}

  Merger(llvm::ArrayRef<Operation*> members, std::vector<FusedParts> parts)
      : members_(members), parts_(std::move(parts)) {
    for (const auto& [name, expr] : parts_.front().exprs) adopt(writers_[name], parts_.front(), expr);
    if (members.size() > 1) adopt_guest();
    for (auto& [name, writer] : writers_) writer.expr = with_needed_loads(writer.expr.pruned());
  }

  bool is_within_limits(size_t most_instructions) const {
    const auto tensors = llvm::count_if(loaded_, is_tensor);
    // An op with only a scaled output takes its range from a tensor that it loads.
    if (tensors == 0 && has_only_scaled_output(members_.front())) return false;
    return tensors + std::ssize(indexed_) + std::ssize(stored_) <= kMostExprTensors &&
           std::ssize(loaded_) - tensors <= kMostNumbers && llvm::all_of(writers_, [&](const auto& named) {
             const FusedExpr& expr = named.second.expr;
             return expr.instructions().size() <= most_instructions && fits_arguments(expr, loaded_);
           });
  }

  // The new op stands before `place`, and takes over the members' uses.
  Operation* build(Operation* place) const {
    Operation* host = members_.front();
    mlir::OpBuilder builder(place);
    mlir::NamedAttrList attributes(host->getAttrDictionary());
    for (const auto& [name, writer] : writers_) attributes.set(name, builder.getStringAttr(writer.expr.text()));
    llvm::SmallVector<Value> results;
    for (const FusedParts& parts : parts_) llvm::append_range(results, parts.own_outputs);
    llvm::append_range(results, stored_);
    if (Operation* guest = members_.back(); guest != host && has_only_scaled_output(guest)) {
      const mlir::Attribute rounding = guest->getAttr("rounding");
      attributes.set(kScaledOutput, guest->getAttr("scaling"));
      attributes.set("rounding", rounding ? rounding : builder.getStringAttr("up"));
    }
    llvm::SmallVector<Value> operands = own_inputs(builder, tensor_type(results.front()));
    llvm::append_range(operands, indexed_);
    llvm::append_range(operands, loaded_);
    const mlir::ValueRange replaced(results);
    Operation* merged = builder.create(host->getLoc(), host->getName().getIdentifier(), operands,
                                       mlir::TypeRange(replaced), attributes.getAttrs());
    for (auto [old, made] : llvm::zip(results, merged->getResults())) old.replaceAllUsesWith(made);
    return merged;
  }

 private:
  struct Writer {
    FusedExpr expr;
    std::map<const FusedExpr*, std::vector<int>> included;  // with the numbers of their instructions here
  };

  // Its stores join the fused expression that computes it anyway, and else the last.
  void adopt_guest() {
    const FusedExpr& guest = parts_.back().exprs.begin()->second;
    const auto prologue = writers_.find(kPrologue);
    const bool in_prologue = prologue != writers_.end() && prologue->second.included.contains(&guest);
    // The map is sorted by name, so "epilogue" comes before "prologue".
    adopt((in_prologue ? prologue : writers_.begin())->second, parts_.back(), guest);
  }

  void adopt(Writer& writer, const FusedParts& parts, const FusedExpr& expr) {
    const std::vector<int> numbers = include(writer, parts, expr);
    if (expr.yielded) writer.expr.yield(numbers[*expr.yielded]);
    for (const auto& [output, value] : expr.stores) {
      const Value result = parts.stored[output];
      if (llvm::all_of(result.getUsers(), [&](Operation* user) { return llvm::is_contained(members_, user); }))
        continue;
      writer.expr.store(static_cast<int>(stored_.size()), numbers[value]);
      stored_.push_back(result);
    }
  }

  const std::vector<int>& include(Writer& writer, const FusedParts& parts, const FusedExpr& expr) {
    if (!writer.included.contains(&expr)) {
      writer.included[&expr] = writer.expr.append(expr, [&](const FusedExpr::Instruction& given) {
        if (given.opcode == "load_at")
          return writer.expr.load_at(given.type, slot_among(offered_, parts.indexed[given.slot()]), given.operands);
        return given.opcode == "in" ? writer.expr.add(given)
                                    : obtain(writer, parts.loaded[given.slot()], given.type);
      });
    }
    return writer.included.at(&expr);
  }

  // What a member stores is computed in place of being loaded.
  int obtain(Writer& writer, Value value, kc_element type) {
    for (const FusedParts& parts : parts_) {
      const auto output = static_cast<int>(llvm::find(parts.stored, value) - parts.stored.begin());
      for (const auto& [name, expr] : parts.exprs) {
        if (expr.stores.contains(output)) return include(writer, parts, expr)[expr.stores.at(output)];
      }
    }
    return writer.expr.load(type, slot_among(offered_, value));
  }

  FusedExpr with_needed_loads(const FusedExpr& expr) {
    return expr.rewritten([&](FusedExpr& changed, FusedExpr::Instruction each) {
      if (each.opcode == "load" || each.opcode == "load_at")
        each.literal =
            std::to_string(slot_among(each.opcode == "load" ? loaded_ : indexed_, offered_[each.slot()]));
      return changed.add(each);
    });
  }

  // The new first result may have its `?` on other axes than the old one.
  llvm::SmallVector<Value> own_inputs(mlir::OpBuilder& builder, mlir::RankedTensorType first) const {
    Operation* host = members_.front();
    const mlir::ValueRange given = parts_.front().own_inputs;
    if (!host->hasTrait<TakesItsSizes>()) return given;
    llvm::SmallVector<Value> sizes;
    auto next = given.begin();
    for (const auto [before, now] : llvm::zip(tensor_type(host->getResult(0)).getShape(), first.getShape())) {
      const Value size = mlir::ShapedType::isDynamic(before) ? *next++ : Value();
      if (mlir::ShapedType::isDynamic(now))
        sizes.push_back(
            size ? size : mlir::arith::ConstantOp::create(builder, host->getLoc(), builder.getIndexAttr(before)));
    }
    return sizes;
  }

  llvm::ArrayRef<Operation*> members_;
  std::vector<FusedParts> parts_;
  std::map<llvm::StringRef, Writer> writers_;
  llvm::SmallVector<Value> offered_;  // all that the members load, needed or not
  llvm::SmallVector<Value> indexed_;
  llvm::SmallVector<Value> loaded_;
  llvm::SmallVector<Value> stored_;
};

// Only a value that is stored and then loaded can stay in a register.
bool meet_only_in_exprs(Operation* first, Operation* second) {
  return llvm::all_of(second->getOpOperands(), [&](mlir::OpOperand& use) {
    return use.get().getDefiningOp() != first ||
           (is_loaded(use) && llvm::is_contained(FusedValues(first).stored, use.get()));
  });
}

// About how many instructions two chains would have together. It is told without parsing them, which would take
// most of the time of compiling a long program.
size_t joint_length(Operation* first, Operation* second) {
  size_t length = 0;
  for (Operation* op : {first, second}) {
    const auto text = op->getAttrOfType<mlir::StringAttr>(kExpr);
    if (!text) return 0;
    length += text.getValue().count(';') + 1 - op->getNumResults();
  }
  return length - llvm::count_if(FusedValues(second).loaded, [&](Value loaded) {
           return loaded.getDefiningOp() == first || llvm::is_contained(first->getOperands(), loaded);
         });
}

}  // namespace

Operation* merge_ops(Operation* host, Operation* guest, size_t most_instructions) {
  if (host->getBlock() != guest->getBlock() || !run_on_one_plugin(host, guest)) return nullptr;
  if (is_indexed(guest) && !takes_indexed(host)) return nullptr;
  const auto [first, second] = host->isBeforeInBlock(guest) ? std::pair(host, guest) : std::pair(guest, host);
  if (joint_length(first, second) > most_instructions || !are_near(first, second) ||
      !meet_only_in_exprs(first, second))
    return nullptr;
  std::optional<Ops> moved = dependents_before(first, second);
  if (!moved || would_pass_update(*moved, second)) return nullptr;
  const std::array members{host, guest};
  const Merger merger(members);
  if (!merger.is_within_limits(most_instructions)) return nullptr;

  Operation* merged = merger.build(second);
  auto delayed = moved->takeVector();
  llvm::sort(delayed, [](Operation* one, Operation* other) { return one->isBeforeInBlock(other); });
  for (Operation* op : llvm::drop_begin(delayed)) op->moveBefore(second);
  second->erase();
  erase_if_unused(first);
  return merged;
}

Operation* trim_op(Operation* op) { return rebuild_op(op, FusedParts(op)); }

bool is_within_limits(Operation* op, const FusedParts& parts) {
  return Merger(op, {parts}).is_within_limits(kMostInstructions);
}

Operation* rebuild_op(Operation* op, const FusedParts& parts) {
  Operation* rebuilt = Merger(op, {parts}).build(op);
  erase_if_unused(op);
  return rebuilt;
}

int slot_among(llvm::SmallVector<Value>& values, Value value) {
  if (!llvm::is_contained(values, value)) values.push_back(value);
  return static_cast<int>(llvm::find(values, value) - values.begin());
}

bool would_pass_update(Operation* op, Operation* place) {
  Ops ops;
  ops.insert(op);
  return !are_near(op, place) || would_pass_update(ops, place);
}

bool is_loaded(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  return is_fused(op) && use.getOperandNumber() >= op->getNumOperands() - FusedValues(op).loaded.size();
}

}  // namespace kernelc::ir
