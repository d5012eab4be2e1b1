#include "codegen/pipeline.hpp"

#include <fmt/format.h>
#include <llvm/Support/Path.h>
#include <mlir/Pass/PassManager.h>

#include "codegen/cost/explain.hpp"
#include "codegen/lower_function.hpp"
#include "codegen/parsed_source.hpp"
#include "codegen/quantize/recipe_chooser.hpp"
#include "codegen/sample_call.hpp"
#include "codegen/support.hpp"
#include "codegen/versions.hpp"
#include "ir/dialect/constants.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::codegen {
namespace {

using mlir::func::FuncOp;
using Module = mlir::OwningOpRef<mlir::ModuleOp>;

// Runs `work`, and translates a lowering's exceptions into Errors with the C API's codes.
template <class Work>
auto with_error_codes(const Work& work) {
  try {
    return work();
  } catch (const ir::InvalidProgram& error) {
    throw Error(KC_ERROR_INVALID_PROGRAM, error.what());
  } catch (const ir::Unsupported& error) {
    throw Error(KC_ERROR_UNSUPPORTED, error.what());
  }
}

class SourceRecorder {
 public:
  explicit SourceRecorder(plan::Function& function) : function_(function) {}

  void record(FuncOp source) {
    for (const mlir::Value argument : source.getArguments()) numbers_.try_emplace(argument, numbers_.size());
    record_ops(source.front());
    function_.source_returns = numbers_of(source.front().back().getOperands());
  }

 private:
  std::vector<int32_t> numbers_of(mlir::ValueRange values) const {
    std::vector<int32_t> numbers;
    for (const mlir::Value value : values) numbers.push_back(numbers_.at(value));
    return numbers;
  }

  void add(std::string name, mlir::Operation* at, plan::Attributes attributes, mlir::ValueRange inputs,
           mlir::ValueRange results) {
    function_.source.push_back(
        {std::move(name), std::move(attributes), numbers_of(inputs), ir::short_place_of(at)});
    for (const mlir::Value result : results) {
      numbers_.try_emplace(result, numbers_.size());
      llvm::raw_string_ostream(function_.source.back().results.emplace_back()) << result.getType();
    }
  }

  void record_ops(mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator()) {
      const size_t index = function_.source.size();
      add(op.getName().getStringRef().str(), &op, describe_source_op(&op), op.getOperands(), op.getResults());
      std::vector<int64_t> lengths;
      for (mlir::Region& region : op.getRegions()) {
        if (region.empty()) continue;
        const size_t first = function_.source.size();
        add("begin", &op, {}, {}, region.getArguments());
        record_ops(region.front());
        add("end", &op, {}, region.front().back().getOperands(), {});
        lengths.push_back(static_cast<int64_t>(function_.source.size() - first));
      }
      if (!lengths.empty()) function_.source[index].attributes["regions"] = lengths;
    }
  }

  plan::Function& function_;
  llvm::DenseMap<mlir::Value, int32_t> numbers_;
};

// Each function of the source, in one version or in several that follow one another.
struct Lowered {
  Module module;
  std::vector<std::vector<Recipes>> versions;
};

}  // namespace

class Source::State : public ParsedSource {
 public:
  State(llvm::StringRef text, llvm::StringRef name, const ir::Defaults& defaults)
      : ParsedSource(text, name), defaults_(defaults) {
    prepare(module());
  }

  Lowered lower(const plan::Target& target, const Support& support) {
    Lowered lowered{mlir::ModuleOp::create(module().getLoc())};
    for (FuncOp function : module().getOps<FuncOp>()) {
      with_error_codes([&] { unsupported_.mark(function, support); });
      for (const auto [index, recipes] :
           llvm::enumerate(lowered.versions.emplace_back(recipes_.versions_of(function, target)))) {
        FuncOp version = with_recipes(function, recipes);
        if (index > 0) version.setName(fmt::format("{}, version {}", function.getName().str(), index + 1));
        lowered.module->push_back(version);
      }
    }
    fit(*lowered.module, {defaults_, target, [&](mlir::Operation* op) { return plugin_has(op, support); }});
    return lowered;
  }

  // A plan of this function alone.
  plan::Plan trial(FuncOp function, const Recipes& recipes, const plan::Target& target) {
    Module module = mlir::ModuleOp::create(function.getLoc());
    const FuncOp version = with_recipes(function, recipes);
    module->push_back(version);
    fit(*module, {defaults_, target});
    plan::Plan plan{target.architecture, target.device};
    plan.functions.push_back(
        with_error_codes([&] { return lower_function(version, plan.ops, may_merge_on(target)); }));
    ir::add_blobs(version, plan.blobs);
    return plan;
  }

  FuncOp entry(const std::string& name) {
    auto functions = module().getOps<FuncOp>();
    if (name.empty() && llvm::hasSingleElement(functions)) return *functions.begin();
    if (auto named = module().lookupSymbol<FuncOp>(name)) return named;
    throw Error(KC_ERROR_INVALID_CALL, fmt::format("{}: name one of its public functions", this->name()));
  }

  RecipeChooser& recipes() { return recipes_; }

  // A plugin of opset 0 has no op that merged launches become.
  bool may_merge_on(const plan::Target& target) const { return target.opset >= 1 && defaults_.fusion != "off"; }

 private:
  void prepare(mlir::ModuleOp module) {
    if (failed(run(ir::Stage::kSource, {defaults_}, module))) fail(KC_ERROR_INVALID_PROGRAM);
  }

  void fit(mlir::ModuleOp module, const ir::PassOptions& options) {
    if (failed(run(ir::Stage::kTarget, options, module))) fail(KC_ERROR_UNSUPPORTED);
  }

  mlir::LogicalResult run(ir::Stage stage, const ir::PassOptions& options, mlir::ModuleOp on) {
    mlir::PassManager manager(on.getContext());
    for (const ir::PassInfo* pass : ir::passes_of(stage))
      manager.addPass(std::make_unique<ir::ModulePass>(*pass, options));
    return manager.run(on);
  }

  ir::Defaults defaults_;
  RecipeChooser recipes_{std::bind_front(&State::trial, this)};
  UnsupportedOps unsupported_{[this](mlir::ModuleOp pieces) { prepare(pieces); }};
};

Source::Source(std::string_view text, std::string_view name, const ir::Defaults& defaults)
    : state_(std::make_unique<State>(text, name, defaults)) {}

Source::~Source() = default;

const std::string& Source::text() const { return state_->text(); }

const std::vector<std::string>& Source::remarks() const { return state_->remarks(); }

std::string Source::file_name() const { return llvm::sys::path::filename(state_->name()).str(); }

std::string Source::calibrate(const Samples& samples, std::span<const plan::Target> targets,
                              std::map<std::string, std::string>& options) {
  return state_->recipes().calibrate(state_->entry(samples.entry), samples, targets, options);
}

void Source::restore_calibration(std::span<const plan::Plan> plans, std::map<std::string, std::string>& options) {
  state_->recipes().restore_calibration(state_->module(), plans, options);
}

std::string Source::explain(const SampleCall& call, const plan::Target& target, const Support& support,
                            double ideal_alpha) {
  const std::string name = state_->entry(call.entry).getName().str();
  const plan::Plan lowered = plan(target, support);
  const plan::Function& function = *std::ranges::find(lowered.functions, name, &plan::Function::name);
  return codegen::explain(lowered, function, target, scenario_of(call, function), ideal_alpha);
}

std::string Source::lowered_ir(const plan::Target& target, const Support& support) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  state_->lower(target, support)
      .module->print(stream, mlir::OpPrintingFlags().elideLargeElementsAttrs(ir::kMostListedElements));
  return text;
}

plan::Plan Source::plan(const plan::Target& target, const Support& support) {
  plan::Plan plan{target.architecture, target.device};
  Lowered lowered = state_->lower(target, support);
  auto next = lowered.module->getOps<FuncOp>().begin();
  for (const auto [source, all_recipes] : llvm::zip(state_->module().getOps<FuncOp>(), lowered.versions)) {
    std::vector<Version> versions;
    for (const Recipes& recipes : all_recipes) {
      const auto lower_next = [&] { return lower_function(*next++, plan.ops, state_->may_merge_on(target)); };
      Version& version = versions.emplace_back(Version{label_of(recipes), with_error_codes(lower_next)});
      if (all_recipes.size() > 1) version.seconds = plan_seconds(version.function, plan.ops, target);
      if (versions.size() > 1) version.seconds = plan::constant(kLeastSpeedup) * std::move(version.seconds);
    }
    plan.functions.push_back(join_versions(std::move(versions)));
    SourceRecorder(plan.functions.back()).record(source);
  }
  // Folding makes constants that the source lacks, and drops some that its record names.
  for (const mlir::ModuleOp module : {state_->module(), *lowered.module}) ir::add_blobs(module, plan.blobs);
  return plan;
}

}  // namespace kernelc::codegen
