// An op's `sizes` gives its results' shapes, but may run only on an op that its verifier accepts, and a verifier
// may look at the results' ranks. So ranks are tried, with every size open, until the verifier accepts some.
#include "codegen/infer_types.hpp"

#include <fmt/format.h>
#include <kernelc/plugin.h>
#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/Verifier.h>

#include <kernelc/kernelc.hpp>
#include <mutex>

#include "ir/dialect/reader.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/dialect/text_limits.hpp"
#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::codegen {
namespace {

using Types = llvm::SmallVector<mlir::Type>;

// Each result multiplies the number of ranks to try.
constexpr size_t kMostResults = 5;
// A context never frees a type or an attribute, so it is replaced after this many uses.
constexpr size_t kUsesOfContext = 4096;

[[noreturn]] void refuse(const std::string& fault) { throw Error(KC_ERROR_INVALID_PROGRAM, fault); }

// A shaped type's text, split around its sizes.
class ResultSketch {
 public:
  explicit ResultSketch(llvm::StringRef text)
      : text_(text), kind_(text.split('<').first), element_(text.split('<').second.ltrim("0123456789?*x")) {}

  const std::string& text() const { return text_; }
  bool has_rank() const { return text_.find('*') == std::string::npos; }

  std::string with(llvm::ArrayRef<plan::Expression> shape) const {
    std::string sizes;
    for (const plan::Expression& size : shape)
      sizes += ir::is_constant(size) && size.integer >= 0 ? fmt::format("{}x", size.integer) : "?x";
    return fmt::format("{}<{}{}", kind_, sizes, element_);
  }

  std::string with_rank(int32_t rank) const { return with(ir::Shape(rank, plan::extent(0, 0))); }

 private:
  std::string text_;
  std::string kind_;
  std::string element_;
};

class Inference {
 public:
  Inference(mlir::MLIRContext& context, const OpSketch& sketch)
      : context_(context),
        name_(sketch.name, &context),
        results_(sketch.results.begin(), sketch.results.end()),
        handler_(&context, [this](mlir::Diagnostic& diagnostic) { fault_ = diagnostic.str(); }) {
    if (!name_.isRegistered() || name_.getDialectNamespace() != "kc")
      refuse(fmt::format("'{}' is not an op of the kc dialect", sketch.name));
    if (results_.size() > kMostResults) refuse(fmt::format("{}: it can't have so many results", sketch.name));
    attributes_ =
        mlir::dyn_cast_if_present<mlir::DictionaryAttr>(mlir::parseAttribute(checked(sketch.attributes), &context));
    if (!attributes_)
      refuse(fmt::format("{}: its attributes can't be read from {}", sketch.name, sketch.attributes));
    for (const std::string& operand : sketch.operands)
      operands_.addArgument(valid_type(operand), mlir::UnknownLoc::get(&context));
  }

  std::string run() {
    Types types;
    if (!find_ranks(types)) refuse(best_fault_);
    const mlir::OwningOpRef<mlir::Operation*> open = create(types);
    const ir::SizeRules rules = ir::static_size_rules(*open);
    for (const auto [sketch, result, type] : llvm::zip(results_, open.get()->getResults(), types)) {
      const ir::Shape* shape = sketch.has_rank() ? rules.shape_of(result) : &rules.computed_shape_of(result);
      if (shape == nullptr) continue;
      // A type doesn't spell every size that the rules know, such as a number of entries.
      const size_t unspelled = ir::declared_shape(result).size() - ir::dense_type(result).getRank();
      type = valid_type(sketch.with(llvm::ArrayRef(*shape).drop_back(unspelled)));
    }
    if (failed(mlir::verify(*create(types)))) refuse(fault_);
    std::string lines;
    for (const mlir::Type type : types) llvm::raw_string_ostream(lines) << type << '\n';
    return lines;
  }

 private:
  static std::string checked(std::string text) {
    if (const auto fault = ir::find_text_fault(text)) refuse(fault->message);
    return text;
  }

  mlir::Type valid_type(const std::string& text) {
    const mlir::Type type = mlir::parseType(checked(text), &context_);
    if (!type) refuse(fmt::format("'{}' is not a type: {}", text, fault_));
    if (!ir::plan_type_of(type)) refuse(fmt::format("{}: {}", name_.getStringRef().str(), ir::type_fault(type)));
    return type;
  }

  mlir::OwningOpRef<mlir::Operation*> create(const Types& results) {
    return mlir::Operation::create(mlir::OperationState(mlir::UnknownLoc::get(&context_), name_,
                                                        operands_.getArguments(), results, attributes_.getValue()));
  }

  // Those nearest to the first operand's come first.
  std::vector<int32_t> ranks_to_try() {
    const int32_t likely =
        operands_.args_empty() ? 0 : ir::plan_type_of(operands_.getArgument(0).getType()).value().rank;
    const auto all = llvm::seq_inclusive<int32_t>(0, KC_PLUGIN_MAX_RANK);
    std::vector<int32_t> ranks(all.begin(), all.end());
    std::ranges::sort(ranks, {}, [&](int32_t rank) { return std::pair(std::abs(rank - likely), rank); });
    return ranks;
  }

  // Completes the list of types so that the op's own verifier accepts it, if that can be done.
  bool find_ranks(Types& types) {
    if (types.size() == results_.size()) return is_accepted(types);
    const auto leads_on = [&](mlir::Type type) {
      types.push_back(type);
      if (find_ranks(types)) return true;
      types.pop_back();
      return false;
    };
    const ResultSketch& sketch = results_[types.size()];
    if (sketch.has_rank()) return leads_on(valid_type(sketch.text()));
    for (const int32_t rank : ranks_to_try()) {
      const mlir::Type type = mlir::parseType(checked(sketch.with_rank(rank)), &context_);
      if (type && ir::plan_type_of(type) && leads_on(type)) return true;
    }
    if (best_fault_.empty()) best_fault_ = fmt::format("'{}' is not the type of a result", sketch.text());
    return false;
  }

  bool is_accepted(const Types& types) {
    if (succeeded(name_.verifyInvariants(*create(types)))) return true;
    // A complaint about a result may be due only to the rank that was tried.
    const auto is_of_result = [](llvm::StringRef fault) { return fault.contains("result"); };
    if (best_fault_.empty() || (is_of_result(best_fault_) && !is_of_result(fault_))) best_fault_ = fault_;
    return false;
  }

  mlir::MLIRContext& context_;
  mlir::OperationName name_;
  std::vector<ResultSketch> results_;
  std::string fault_;
  std::string best_fault_;
  mlir::ScopedDiagnosticHandler handler_;
  mlir::DictionaryAttr attributes_;
  mlir::Block operands_;
};

// Making a context takes much longer than inferring does.
struct SharedContext {
  std::mutex mutex;
  std::unique_ptr<mlir::MLIRContext> context;
  size_t uses = 0;
};

}  // namespace

std::string infer_types(const OpSketch& sketch) {
  // It is never destroyed, since another thread may be using it when the process exits.
  static SharedContext& shared = *new SharedContext;
  const std::scoped_lock lock(shared.mutex);
  if (shared.uses % kUsesOfContext == 0) shared.context = ir::make_context();
  ++shared.uses;
  return Inference(*shared.context, sketch).run();
}

}  // namespace kernelc::codegen
