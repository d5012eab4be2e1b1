// A program's text, its verified module, and what MLIR reports about it.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/OwningOpRef.h>

#include <kernelc/kernelc.hpp>

namespace kernelc::codegen {

// With U+FFFD for what is not valid. A comment saved in another encoding must not stop a bundle from holding the
// source.
std::string as_utf8(llvm::StringRef text);

class ParsedSource {
 public:
  // Throws an Error if the text is not a valid program.
  ParsedSource(llvm::StringRef text, llvm::StringRef name);
  ParsedSource(const ParsedSource&) = delete;
  ParsedSource& operator=(const ParsedSource&) = delete;

  // Both are valid UTF-8.
  const std::string& text() const { return text_; }
  const std::string& name() const { return name_; }
  mlir::ModuleOp module() const { return *module_; }
  // Without duplicates.
  const std::vector<std::string>& remarks() const { return remarks_; }
  // Throws the first error that was reported. Later ones are mostly its consequences.
  [[noreturn]] void fail(kc_error_code code);

 private:
  void keep(mlir::Diagnostic& diagnostic);
  std::string place(const mlir::Diagnostic& diagnostic) const;

  std::string text_;
  std::string name_;
  std::string first_error_;
  std::vector<std::string> remarks_;
  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

}  // namespace kernelc::codegen
