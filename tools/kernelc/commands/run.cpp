// kernelc run: all that can be refused cheaply comes first, and no file changes until the very end.
#include <sched.h>

#include <atomic>
#include <optional>

#include "tools/kernelc/check/findings.hpp"
#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/execution.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/output.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/model.hpp"
#include "tools/kernelc/outputs.hpp"
#include "tools/kernelc/report.hpp"
#include "tools/kernelc/state_file.hpp"
#include "tools/kernelc/stopwatch.hpp"
#include "tools/kernelc/summary.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

using formats::Fault;
using formats::NamedDense;
using formats::Result;

struct Outcome {
  std::vector<Result> results;
  std::optional<Report> report;
  std::vector<NamedDense> states;
};

bool one_file_takes_all(const RunCall& call) {
  return call.outputs.size() == 1 && formats::output_format(call.outputs[0]).holds_several;
}

bool is_checkpoint(const std::string& path, const formats::OutputFormat& format) {
  return format.is_checkpoint != nullptr &&
         formats::at_place(path, [&] { return format.is_checkpoint(formats::read_file(path)); });
}

// The writers read the outcome, and what a checkpoint holds, as they are when the files are committed.
formats::OutputFiles open_outputs(const Context& context, const RunCall& call, const Outcome& outcome) {
  formats::OutputFiles files(files_read_by(context, call));
  for (size_t index = 0; index < call.outputs.size(); ++index) {
    const std::string& path = call.outputs[index];
    const formats::OutputFormat& format = formats::output_format(path);
    const auto results = [&call, &outcome, index] {
      const std::span<const Result> all(outcome.results);
      return one_file_takes_all(call) ? all : all.subspan(index, 1);
    };
    if (files.is_source(path) && is_checkpoint(path, format)) {
      files.add_checkpoint(path, [results, &format, &path](const formats::Sink& sink) {
        format.write_checkpoint(formats::read_file(path), results(), sink);
      });
    } else {
      files.add(path, [results, &format](const formats::Sink& sink) { format.write_results(results(), sink); });
    }
  }
  if (!call.report.empty()) files.add(call.report, [&](const formats::Sink& sink) { sink(outcome.report->json); });
  if (!call.state.empty()) {
    files.add(call.state, [&](const formats::Sink& sink) { write_state_file(call.state, outcome.states, sink); });
  }
  return files;
}

void require_fitting_outputs(const Function& function, const RunCall& call) {
  if (call.outputs.empty()) return;
  if (function.result_count() == 0) throw Fault("{}: the function has no results for -o to take", call.model);
  if (!one_file_takes_all(call) && call.outputs.size() != function.result_count()) {
    throw Fault("{}: the function has {}, and -o names {}; give one for each, or a single .safetensors for all",
                call.model, formats::counted(function.result_count(), "result"),
                formats::counted(call.outputs.size(), "file"));
  }
  for (size_t index = 0; index < function.result_count(); ++index) {
    const kc_parameter& result = function.result(index);
    const std::string& path = call.outputs[one_file_takes_all(call) ? 0 : index];
    const formats::OutputFormat& format = formats::output_format(path);
    if (format.extension == ".safetensors" && info_of(dtype_of(result)).safetensors.empty())
      throw Fault("{}: '{}' is {}, which a .safetensors can't hold; use .npz or .npy", path, result.name,
                  result.element);
    if (std::cmp_greater(result.rank, format.highest_rank)) {
      throw Fault("{}: '{}' has rank {}, which a {} cannot hold", path, result.name, result.rank, format.extension);
    }
  }
}

std::vector<double> time_calls(Execution& execution, int repeat) {
  std::atomic<int> done = 0;
  const Progress progress("running", [&] { return std::min((done + execution.progress()) / repeat, 1.0); });
  std::vector<double> seconds;
  for (; done < repeat; ++done) seconds.push_back(execution.call());
  return seconds;
}

// Unless they are to be checked against, the arguments leave host memory before the run.
Outcome execute(const Device& device, const Function& function, std::vector<Argument>& arguments,
                const std::vector<NamedDense>& states, const RunCall& call, double load_seconds) {
  const Stopwatch preparing;
  Execution execution(device, function, arguments, call.workspace, states);
  const double prepare_seconds = load_seconds + preparing.seconds();
  if (!call.check) arguments.clear();
  std::vector<double> seconds = time_calls(execution, call.repeat);
  return {execution.results(),
          Report(execution.report(), std::move(seconds), prepare_seconds, execution.format_seconds()),
          execution.states()};
}

std::vector<check::Finding> examine(check::SourceFunction source, const std::vector<Argument>& arguments,
                                    const Outcome& outcome, int threads) {
  for (check::SourceOp& op : source.ops) {
    if (op.attribute<std::string>("scaling", "") != "auto") continue;
    const auto chosen = outcome.report->fp8_recipes.find(op.location);
    op.attributes["scaling"] = chosen == outcome.report->fp8_recipes.end() ? "none" : chosen->second;
  }
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  check::Workers workers(threads > 0 ? threads : CPU_COUNT(&allowed));
  const Progress progress("checking", [&] { return workers.progress(); });
  std::vector<check::Input> inputs;
  inputs.reserve(arguments.size());
  for (const Argument& argument : arguments) inputs.push_back({argument.tensor, argument.pattern});
  std::vector<formats::Dense> results;
  std::ranges::transform(outcome.results, std::back_inserter(results), &Result::array);
  return check::examine(source, inputs, results, workers);
}

void tell_findings(const std::vector<check::Finding>& findings, const Outcome& outcome, std::FILE* out) {
  std::string broken;
  for (size_t index = 0; index < findings.size(); ++index) {
    const std::string& name = outcome.results.at(index).name;
    fmt::print(out, "{}: {}\n", name, findings[index].text);
    if (!findings[index].holds) broken += fmt::format("{}'{}'", broken.empty() ? "" : ", ", name);
  }
  fmt::print(out, "{}", outcome.report->how_it_ran);
  if (!broken.empty()) throw Fault("the contract is broken for {}, so no file was written", broken);
}

}  // namespace

void run_command(const Context& context, const RunCall& call) {
  const Model model(call.model);
  model.refuse_unused(call.flags);
  Outcome outcome;
  const formats::OutputFiles files = open_outputs(context, call, outcome);

  const Stopwatch loading;
  const Device device(context, call.backend, call.threads);
  const Program program = model.load_program(context, device, call);
  const Function function(program, device, call.entry);
  const double load_seconds = loading.seconds();
  require_fitting_outputs(function, call);
  const auto source = call.check ? source_to_check(program, function) : check::SourceFunction{};
  check::require_references(source);

  const auto states = call.state.empty() ? std::vector<NamedDense>() : read_state_file(call.state, function);
  std::vector<Argument> arguments = read_arguments(function, call);
  outcome = execute(device, function, arguments, states, call, load_seconds);
  if (!outcome.report->fallback_warning.empty()) tell("note", outcome.report->fallback_warning);
  for (const std::string& note : outcome.report->clipping_notes) tell("note", note);

  std::FILE* out = files.uses_standard_output() ? stderr : stdout;
  if (call.outputs.empty()) {
    for (const Result& result : outcome.results) fmt::print(out, "{}", summary_text(result));
  }
  if (call.check) tell_findings(examine(source, arguments, outcome, call.threads), outcome, out);
  flush_standard_output();
  files.commit();
}

}  // namespace kernelc::cli
