#include "tools/kernelc/conformance/trial.hpp"

#include <deque>
#include <future>
#include <nlohmann/json.hpp>

#include "tools/kernelc/arguments.hpp"
#include "tools/kernelc/check/findings.hpp"
#include "tools/kernelc/conformance/guarded.hpp"
#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::conformance {
namespace {

using formats::Dense;
using formats::Fault;

// One call, with every tensor and the workspace guarded.
class GuardedCall {
 public:
  GuardedCall(const Device& device, const Function& function, const std::vector<check::Input>& inputs,
              Layout layout)
      : device_(device), function_(function), instance_(function) {
    for (size_t index = 0; index < inputs.size(); ++index)
      add_argument(function.argument(index), inputs[index], layout);
    for (size_t index = 0; index < function.result_count(); ++index) add_result(index, layout);
  }

  std::vector<Dense> run() {
    const size_t bytes = instance_.workspace_size(arguments_);
    GuardedTensor workspace(device_, {kDLUInt, 8, 1}, {formats::Dtype::kU8, {static_cast<int64_t>(bytes)}},
                            Layout::kRowMajor);
    instance_.launch(arguments_, results_, nullptr, workspace.tensor().data, bytes);
    instance_.check_status();
    workspace.read("the workspace");
    for (const auto& [name, tensor, content] : kept_) {
      if (tensor->read(name).bytes.text() != content.bytes.text()) throw Fault("it changed {}", name);
    }
    std::vector<Dense> results;
    results.reserve(written_.size());
    for (const GuardedTensor* tensor : written_)
      results.push_back(tensor->read(function_.result(results.size()).name));
    return results;
  }

  Outcome outcome() {
    Outcome outcome;
    const auto report = nlohmann::json::parse(instance_.report());
    for (const nlohmann::json& step : report.at("steps")) {
      if (!step.contains("handover")) {
        outcome.plan_ops.insert(step.at("op").get<std::string>());
      } else if (outcome.cpu_fallback.empty()) {
        outcome.cpu_fallback = step.at("handover");
      }
    }
    return outcome;
  }

 private:
  struct Kept {
    std::string name;
    GuardedTensor* tensor;
    Dense content;
  };

  DLTensor keep(const kc_parameter& of, DLDataType dtype, const Dense& content, Layout layout) {
    GuardedTensor& tensor = tensors_.emplace_back(device_, dtype, content, layout);
    kept_.push_back({fmt::format("argument '{}'", of.name), &tensor, content});
    return tensor.tensor();
  }

  void add_argument(const kc_parameter& parameter, const check::Input& input, Layout layout) {
    if (parameter.kind == KC_VALUE_SCALAR) {
      arguments_.push_back(tensor_value({input.tensor.bytes.data.get(), {kDLCPU, 0}, 0, parameter.dtype}));
      arguments_.back().kind = KC_VALUE_SCALAR;
      return;
    }
    arguments_.push_back(tensor_value(keep(parameter, parameter.dtype, input.tensor, layout)));
    if (!input.pattern) return;
    const auto& [rows, columns, offsets, indices, places] = *input.pattern;
    constexpr DLDataType kIndex{kDLInt, 32, 1};
    arguments_.back().kind = KC_VALUE_SPARSE;
    arguments_.back().pattern = &patterns_.emplace_back(kc_pattern{
        sizeof(kc_pattern), KC_SPARSE_CSR, rows, columns, keep(parameter, kIndex, offsets, Layout::kRowMajor),
        keep(parameter, kIndex, indices, Layout::kRowMajor)});
  }

  void add_result(size_t index, Layout layout) {
    const kc_parameter& parameter = function_.result(index);
    if (parameter.alias >= 0) {
      const void* data = arguments_[parameter.alias].tensor.data;
      const auto overwritten =
          std::ranges::find(kept_, data, [](const Kept& each) { return each.tensor->tensor().data; });
      written_.push_back(overwritten->tensor);
      kept_.erase(overwritten);
    } else {
      const Dense unset{cli::dtype_of(parameter), instance_.result_shape(arguments_, index)};
      written_.push_back(&tensors_.emplace_back(device_, parameter.dtype, unset, layout));
    }
    results_.push_back(tensor_value(written_.back()->tensor()));
  }

  const Device& device_;
  const Function& function_;
  Instance instance_;
  std::deque<GuardedTensor> tensors_;
  std::deque<kc_pattern> patterns_;
  std::vector<Kept> kept_;  // what the call may only read
  std::vector<GuardedTensor*> written_;
  std::vector<kc_value> arguments_;
  std::vector<kc_value> results_;
};

}  // namespace

std::string compile_bundle(const Context& context, const Device& device, const TestProgram& program) {
  const CompileOptions options{.source = std::string(program.source),
                               .source_name = std::string(program.file),
                               .architectures = {device.architecture()},
                               .fp64 = "auto",
                               .accuracy = "standard"};
  std::string bundle = compile(context, options).save();
  if (bundle != compile(context, options).save()) throw Fault("compiling it twice gives different files");
  return bundle;
}

Outcome run_trial(const Device& device, const TestProgram& program, const Function& function, const Case& trial) {
  const check::SourceFunction source = check::read_source(
      parse(program.source, std::string(program.file)), nlohmann::json::parse(function.describe()).at("name"), {});
  const std::vector<check::Input> inputs = make_inputs(function, trial);

  const auto attempt = [&](Layout layout) {
    GuardedCall call(device, function, inputs, layout);
    check::Workers workers(1);
    for (const check::Finding& finding : check::examine(source, inputs, call.run(), workers)) {
      if (!finding.holds) throw Fault("wrong result: {}", finding.text);
    }
    return call.outcome();
  };
  Outcome outcome = attempt(Layout::kRowMajor);
  formats::at_place("with other strides, on two threads", [&] {
    auto other_thread = std::async(std::launch::async, attempt, Layout::kScattered);
    attempt(Layout::kScattered);
    other_thread.get();
  });
  return outcome;
}

}  // namespace kernelc::conformance
