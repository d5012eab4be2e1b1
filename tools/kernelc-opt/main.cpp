// kernelc-opt: runs chosen passes on a file, for a target that its options describe. It loads no plugin.
#include <fmt/format.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/InitLLVM.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Support/ToolUtilities.h>

#include "ir/dialect/reader.hpp"
#include "ir/transforms/passes.hpp"

namespace {

namespace cl = llvm::cl;
using namespace kernelc;

constexpr int kWrongCall = 2;

struct Flags {
  cl::opt<std::string> input{cl::Positional, cl::desc("<file>"), cl::init("-")};
  cl::opt<std::string> fp64{"fp64", cl::desc("The default fp64"), cl::init(ir::Defaults{}.fp64)};
  cl::opt<std::string> accuracy{"accuracy", cl::desc("The default accuracy"), cl::init(ir::Defaults{}.accuracy)};
  cl::opt<std::string> bits{"bits", cl::desc("The default bits")};
  cl::opt<std::string> scaling{"scaling", cl::desc("The default scaling"), cl::init(ir::Defaults{}.scaling)};
  cl::list<std::string> units{"units", cl::desc("The target's units (default: fp64, int8 and fp8 at full rate)"),
                              cl::value_desc("name:rate:efficiency:exact_bits,..."), cl::CommaSeparated};
  cl::list<std::string> specs{"specs", cl::desc("The specs of a named device (default: none is named)"),
                              cl::value_desc("name=value,..."), cl::CommaSeparated};
  cl::opt<bool> split{"split-input-file",
                      cl::desc("Treat the parts between lines of '// -----' as separate files")};
  cl::opt<bool> verify{"verify-diagnostics", cl::desc("Compare diagnostics with the expected-* comments")};
  mlir::PassPipelineCLParser passes{"", "Passes to run"};
};

std::optional<plan::Target::Unit> parse_unit(llvm::StringRef text) {
  llvm::SmallVector<llvm::StringRef> fields;
  text.split(fields, ':');
  if (fields.size() != 4) return std::nullopt;
  plan::Target::Unit unit{fields[0].str(), fields[1].str()};
  const bool numbers = !fields[2].getAsDouble(unit.efficiency) && !fields[3].getAsInteger(10, unit.exact_bits);
  if (!numbers || unit.efficiency <= 0 || unit.exact_bits < 0 || unit.exact_bits > 62) return std::nullopt;
  return unit;
}

// What is wrong with the flags, if anything.
std::optional<std::string> read_options(const Flags& flags, ir::PassOptions& options) {
  options = {{.fp64 = flags.fp64, .accuracy = flags.accuracy, .scaling = flags.scaling, .bits = flags.bits},
             {"the target"}};
  plan::Target& target = options.target;
  if (flags.units.empty()) target.units = {{"fp64", "fp64"}, {"int8", "int8", 1, 30}, {"fp8", "fp8", 1, 24}};
  for (const std::string& text : flags.units) {
    const auto unit = parse_unit(text);
    if (!unit) return fmt::format("--units takes name:rate:efficiency:exact_bits, not \"{}\"", text);
    target.units.push_back(*unit);
  }
  for (const llvm::StringRef text : flags.specs) {
    const auto [name, value] = text.split('=');
    if (value.getAsDouble(target.specs[name.str()])) {
      return fmt::format("--specs takes name=value, not \"{}\"", text.str());
    }
    target.device = "the device";
  }
  return options.defaults.fault();
}

mlir::LogicalResult run_passes(const Flags& flags, llvm::SourceMgr& sources, mlir::MLIRContext& context,
                               llvm::raw_ostream& out) {
  const mlir::OwningOpRef<mlir::ModuleOp> module = ir::read_module(sources, context, ir::Readable::kLoweredToo);
  if (!module) return mlir::failure();
  mlir::PassManager manager(&context);
  const auto complain = [&](const llvm::Twine& message) -> mlir::LogicalResult {
    return mlir::emitError(mlir::UnknownLoc::get(&context), message);
  };
  if (failed(flags.passes.addToPipeline(manager, complain)) || failed(manager.run(*module))) return mlir::failure();
  module.get().print(out);
  return mlir::success();
}

mlir::LogicalResult process(const Flags& flags, std::unique_ptr<llvm::MemoryBuffer> part, llvm::raw_ostream& out) {
  const std::unique_ptr<mlir::MLIRContext> context = ir::make_context();
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(part), {});
  if (!flags.verify) {
    const mlir::SourceMgrDiagnosticHandler printer(sources, context.get());
    return run_passes(flags, sources, *context, out);
  }
  mlir::SourceMgrDiagnosticVerifierHandler verifier(sources, context.get());
  std::ignore = run_passes(flags, sources, *context, out);
  return verifier.verify();
}

}  // namespace

int main(int argc, char** argv) {
  const llvm::InitLLVM llvm(argc, argv);
  ir::PassOptions options;
  for (const ir::PassInfo& pass : ir::Registration<ir::PassInfo>::all()) {
    mlir::registerPass([&options, &pass] { return std::make_unique<ir::ModulePass>(pass, options); });
  }
  Flags flags;
  if (!cl::ParseCommandLineOptions(argc, argv, "Runs kernelc's passes\n", &llvm::errs())) return kWrongCall;
  if (const auto fault = read_options(flags, options)) {
    llvm::errs() << "error: " << *fault << '\n';
    return kWrongCall;
  }
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(flags.input);
  if (!file) {
    llvm::errs() << "error: " << flags.input << ": " << file.getError().message() << '\n';
    return 1;
  }
  const auto process_part = [&](std::unique_ptr<llvm::MemoryBuffer> part, llvm::raw_ostream& out) {
    return process(flags, llvm::MemoryBuffer::getMemBufferCopy(part->getBuffer(), part->getBufferIdentifier()),
                   out);
  };
  const llvm::StringRef marker = flags.split ? mlir::kDefaultSplitMarker : "";
  return failed(mlir::splitAndProcessBuffer(std::move(*file), process_part, llvm::outs(), marker)) ? 1 : 0;
}
