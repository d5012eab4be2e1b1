// The kernelc command: its options, and the exit status of each way in which it can end.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <csignal>
#include <limits>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/text.hpp"
#include "tools/kernelc/terminal.hpp"

namespace kernelc::cli {
namespace {

constexpr int kFault = 1;
constexpr int kWrongCall = 2;

// A repeatable flag takes one word each time, so that it never swallows an input.
CLI::Option* add_repeatable(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                            const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

void add_compile_flags(CLI::App& command, CompileFlags& flags) {
  command.add_option("--fp64", flags.fp64, "Default units for FP64: auto, native, int8, fp8 or int64")
      ->type_name("UNITS");
  command.add_option("--accuracy", flags.accuracy, "Default contract: standard, normwise or exact")
      ->type_name("CONTRACT");
  command.add_option("--bits", flags.bits, "Default contract of products, in place of --accuracy")
      ->type_name("N")
      ->check(CLI::Range(8, 64));
  command.add_option("--scaling", flags.scaling, "Default scaling, for ops that have one")->type_name("KIND");
  command.add_option("--fusion", flags.fusion, "Whether to merge ops into one kernel")->type_name("on|off");
  command.add_option("--device", flags.device, "The cost model's device; `kernelc doctor` lists them")
      ->type_name("NAME");
}

uint64_t workspace_size(const std::string& text) {
  const uint64_t bytes = formats::parse_size(text).value_or(0);
  if (bytes == 0) throw formats::WrongCall("--workspace: '{}' is not a size such as 64MiB or 2GiB", text);
  return bytes;
}

std::array<CLI::Option*, 3> add_argument_flags(CLI::App& command, RunCall& call) {
  return {
      add_repeatable(command, "--inputs", call.input_files, "Fill the other arguments by name; repeatable")
          ->type_name("FILE"),
      add_repeatable(command, "--bind", call.bound,
                     "Prepare this argument once, as a weight; `*` matches; repeatable")
          ->type_name("NAME"),
      command.add_option("--entry", call.entry, "The function; by default the only public one")->type_name("NAME")};
}

void add_calibration_flags(CLI::App& command, CompileCall& call) {
  CLI::Option* calibrate =
      command
          .add_option("--calibrate", call.samples.inputs, "Choose each op's scaling by its error on these inputs")
          ->expected(0, CLI::detail::expected_max_vector_size)
          ->type_name("[NAME=]INPUT");
  calibrate->needs(
      command.add_option("--tolerance", call.tolerance, "The relative error that scaling may cause in a result")
          ->type_name("T")
          ->needs(calibrate));
  for (CLI::Option* option : add_argument_flags(command, call.samples)) option->needs(calibrate);
}

void add_execution_flags(CLI::App& command, RunCall& call) {
  const CLI::Range positive(1, std::numeric_limits<int32_t>::max(), "");
  command.add_option("model", call.model, "The program")->required()->type_name("MODEL.ir|FILE.kcb");
  command
      .add_option("input", call.inputs,
                  "A .npy, .npz, .safetensors or .mtx[.gz], FILE:NAME, a number, or random:4x4")
      ->type_name("[NAME=]INPUT");
  add_argument_flags(command, call);
  command.add_option("--backend", call.backend, "auto, cpu, cuda[:N] or sim:ARCH")->type_name("NAME");
  command.add_option("--threads", call.threads, "CPU threads; by default one a core")->check(positive);
  command.add_option("--repeat", call.repeat, "Run this often, and report the median time")->check(positive);
  command
      .add_option_function<std::string>(
          "--workspace", [&call](const std::string& text) { call.workspace = workspace_size(text); },
          "The most memory beyond inputs and results, such as 64MiB or 2GiB")
      ->type_name("SIZE");
  add_compile_flags(command, call.flags);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("kernelc ") + kc_version());
    app_.require_subcommand(0, 1);
    add_common_flags(app_);
    add_compile();
    add_run();
    add_bench();
    add_explain();
    add_upgrade();
    add_describing_commands();
    add_check_plugin();
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ParseError& error) {
      throw formats::WrongCall("{}; see kernelc --help", error.what());
    }
    if (!action_) throw formats::WrongCall("a command is needed\n\n{}", app_.help());
    const auto log = [](void*, kc_log_level level, const char* message) {
      tell(level == KC_LOG_WARNING ? "warning" : "note", message);
    };
    action_(Context({sizeof(kc_context_options), null_if_empty(config_), verbose_ ? "debug" : nullptr, log}));
    return status_;
  }

 private:
  using Action = std::function<void(const Context&)>;

  void add_common_flags(CLI::App& command) {
    command.add_option("--config", config_, "Read this file in place of kernelc.toml")->type_name("FILE");
    command.add_flag("-v,--verbose", verbose_, "Log what the compiler and the runtime do");
  }

  // The innermost command that was named is the one that runs.
  CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help, const Action& action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.preparse_callback([this, action](size_t) { action_ = action; });
    add_common_flags(command);
    return command;
  }

  void add_compile() {
    CLI::App& command = add_command(app_, "compile", "Compile IR to a bundle", [this](const Context& context) {
      compile_.architectures.insert(compile_.architectures.end(), more_architectures_.begin(),
                                    more_architectures_.end());
      compile_command(context, compile_);
    });
    command.add_option("model", compile_.model, "The program")->required()->type_name("MODEL.ir");
    command.add_option("more", more_architectures_, "More for --arch")->type_name("ARCH");
    add_repeatable(command, "--arch", compile_.architectures, "cpu, sm_80, sm_90, ...; repeatable")
        ->required()
        ->delimiter(',')
        ->type_name("ARCH");
    CLI::Option* output = command.add_option("-o,--output", compile_.output, "The bundle; MODEL.kcb by default");
    command.add_option("--emit", compile_.emit, "Print one stage, and write no bundle")
        ->check(CLI::IsMember({"ir", "plan", "cuda", "ptx"}))
        ->excludes(output->type_name("FILE"));
    add_compile_flags(command, compile_.flags);
    add_calibration_flags(command, compile_);
  }

  void add_run() {
    CLI::App& command = add_command(app_, "run", "Run IR or a bundle on files",
                                    [this](const Context& context) { run_command(context, run_); });
    add_execution_flags(command, run_);
    add_repeatable(command, "-o,--output", run_.outputs, "One for each result, or one .safetensors for all")
        ->type_name("FILE");
    command.add_option("--state", run_.state, "Read the histories of delayed scaling if it exists, and write them")
        ->type_name("FILE.safetensors");
    command.add_option("--report", run_.report, "Write what ran, as JSON")->type_name("FILE");
    command.add_flag("--check", run_.check,
                     "Compare with a higher-precision reference; fail if a contract is broken");
  }

  void add_bench() {
    CLI::App& command = add_command(
        app_, "bench", "Time each step, and show the tile that it takes and why",
        [this](const Context& context) { (bench_.sweep ? sweep_command : bench_command)(context, bench_, json_); });
    add_execution_flags(command, bench_.run);
    CLI::Option* tune =
        command.add_flag("--tune", bench_.tune, "Time every tile, and keep the fastest in the cache");
    CLI::Option* sweep =
        command.add_flag("--sweep", bench_.sweep, "Time a range of batch sizes, and fit t = F*b + C")
            ->excludes(tune);
    command.add_option("--batches", bench_.batches, "The range; 1:4096 by default")
        ->delimiter(':')
        ->type_name("FIRST:LAST")
        ->needs(sweep);
    command.add_option("--plot", bench_.plot, "Draw the times and the fit")->type_name("FILE.svg")->needs(sweep);
    command.add_flag("--json", json_, "Print JSON");
  }

  void add_explain() {
    CLI::App& command =
        add_command(app_, "explain", "Predict each op's time, native and emulated, and what limits it",
                    [this](const Context& context) { explain_command(context, explain_, json_); });
    command.add_option("model", explain_.run.model, "The program")->required()->type_name("MODEL.ir");
    command
        .add_option("input", explain_.run.inputs, "As for run, or only sizes: 4096x4096, or ROWSxCOLUMNS:ENTRIES")
        ->type_name("[NAME=]INPUT");
    add_argument_flags(command, explain_.run);
    add_compile_flags(command, explain_.run.flags);
    command.add_option("--arch", explain_.architecture, "By default that of --device, or of this machine")
        ->type_name("ARCH");
    command.add_option("--alpha", explain_.alpha,
                       "Products for each FP64 one in the ideal row, where splitting is free; 10 by default");
    command.add_option("--plot", explain_.plot, "Draw the roofline")->type_name("FILE.svg");
    command.add_flag("--json", json_, "Print JSON");
  }

  void add_upgrade() {
    CLI::App& command = add_command(app_, "upgrade", "Compile an older kernelc's bundles again, and rewrite them",
                                    [this](const Context& context) { upgrade_command(context, upgrade_); });
    command.add_option("bundle", upgrade_.bundles, "The bundles")->required()->type_name("FILE.kcb");
    command.add_option("-o,--output", upgrade_.output, "Write here, and leave the bundle as it is")
        ->type_name("FILE");
  }

  void add_describing_commands() {
    CLI::App& inspect = add_command(app_, "inspect", "Show what a bundle holds",
                                    [this](const Context& context) { inspect_command(context, bundle_, json_); });
    inspect.add_option("bundle", bundle_, "The bundle")->required()->type_name("FILE.kcb");
    CLI::App& doctor = add_command(app_, "doctor", "Show the configuration, the plugins and their devices",
                                   [this](const Context& context) { doctor_command(context, json_); });
    const Action show_cache = [this](const Context& context) { cache_info_command(context, json_); };
    CLI::App& cache = add_command(app_, "cache", "Show or clear the cache of compiled kernels", show_cache);
    CLI::App& info = add_command(cache, "info", "Show its place and size", show_cache);
    add_command(cache, "clear", "Remove its entries", cache_clear_command);
    for (CLI::App* command : {&inspect, &doctor, &cache, &info}) command->add_flag("--json", json_, "Print JSON");
  }

  void add_check_plugin() {
    CLI::App& command =
        add_command(app_, "check-plugin", "Test a plugin against the ABI and the references of --check",
                    [this](const Context&) {
                      check_plugin_.config = config_;
                      status_ = check_plugin_command(check_plugin_);
                    });
    command.add_option("plugin", check_plugin_.path, "Its manifest, or its library")->required()->type_name("PATH");
    command.add_option("--backend", check_plugin_.backend, "One of its devices; by default the first")
        ->type_name("NAME");
  }

  CLI::App app_{"Compiles tensor programs, and runs them on CPUs and GPUs.", "kernelc"};
  Action action_;
  CompileCall compile_;
  std::vector<std::string> more_architectures_;
  RunCall run_;
  BenchCall bench_;
  ExplainCall explain_;
  UpgradeCall upgrade_;
  CheckPluginCall check_plugin_;
  int status_ = 0;
  std::string bundle_;
  std::string config_;
  bool verbose_ = false;
  bool json_ = false;
};

int fail(int status, std::string_view message) {
  std::fflush(stdout);
  constexpr std::string_view kLabel = "error: ";
  tell("error", message.substr(message.starts_with(kLabel) ? kLabel.size() : 0));
  return status;
}

// The process still ends by the signal, which is how a shell knows to stop its script too.
void report_interrupt(int number) {
  constexpr std::string_view kMessage = "\nerror: interrupted\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::signal(number, SIG_DFL);
  std::raise(number);
}

int run_main(int count, char** words) {
  // A limit on file size then fails a write, with a message, instead of ending the process.
  std::signal(SIGXFSZ, SIG_IGN);
  if (std::signal(SIGINT, report_interrupt) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  try {
    const int status = CommandLine().execute(count, words);
    flush_standard_output();
    return status;
  } catch (const formats::WrongCall& wrong) {
    return fail(kWrongCall, wrong.what());
  } catch (const Error& error) {
    return fail(error.code() == KC_ERROR_INVALID_CALL ? kWrongCall : kFault, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kFault, "not enough memory on the host");
  } catch (const std::exception& error) {
    return fail(kFault, error.what());
  }
}

}  // namespace
}  // namespace kernelc::cli

int main(int argc, char** argv) { return kernelc::cli::run_main(argc, argv); }
