#include "codegen/parsed_source.hpp"

#include <fmt/format.h>
#include <llvm/Support/JSON.h>

#include "ir/dialect/reader.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::codegen {

std::string as_utf8(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

ParsedSource::ParsedSource(llvm::StringRef text, llvm::StringRef name)
    : text_(as_utf8(text)), name_(as_utf8(name)), context_(ir::make_context()) {
  context_->getDiagEngine().registerHandler([this](mlir::Diagnostic& diagnostic) { keep(diagnostic); });
  llvm::StringRef unmarked = text_;
  unmarked.consume_front("\xEF\xBB\xBF");
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(unmarked, name_), {});
  module_ = ir::read_module(sources, *context_);
  if (!module_) fail(KC_ERROR_INVALID_PROGRAM);
}

void ParsedSource::keep(mlir::Diagnostic& diagnostic) {
  std::string text = fmt::format("{}: {}", place(diagnostic), diagnostic.str());
  for (mlir::Diagnostic& note : diagnostic.getNotes()) text += fmt::format(" ({}: {})", place(note), note.str());
  const mlir::DiagnosticSeverity severity = diagnostic.getSeverity();
  if (severity == mlir::DiagnosticSeverity::Remark && !llvm::is_contained(remarks_, text)) remarks_.push_back(text);
  if (severity == mlir::DiagnosticSeverity::Error && first_error_.empty()) first_error_ = text;
}

std::string ParsedSource::place(const mlir::Diagnostic& diagnostic) const {
  return diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>() ? ir::place_of(diagnostic.getLocation())
                                                                          : name_ + ":1:1";
}

void ParsedSource::fail(kc_error_code code) { throw Error(code, as_utf8(std::exchange(first_error_, ""))); }

}  // namespace kernelc::codegen
