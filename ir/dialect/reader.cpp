#include "ir/dialect/reader.hpp"

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/AsmParser/AsmParserState.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include "ir/dialect/constants.hpp"
#include "ir/dialect/dialect.hpp"
#include "ir/dialect/locations.hpp"
#include "ir/dialect/marks.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/dialect/text_limits.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult refuse_lowered_ops(mlir::Block& block) {
  const auto check = [](mlir::Operation* op) -> mlir::WalkResult {
    for (const mlir::NamedAttribute attribute : op->getAttrs()) {
      if (is_mark(attribute))
        return error_at(op) << "only the compiler writes the attribute '" << attribute.getName().getValue() << "'";
    }
    if (!mlir::isa_and_nonnull<KCLDialect>(op->getDialect())) return mlir::WalkResult::advance();
    return error_at(op) << "only the compiler writes this op; compile the original program";
  };
  return mlir::failure(block.walk<mlir::WalkOrder::PreOrder>(check).wasInterrupted());
}

class Reader {
 public:
  Reader(llvm::SourceMgr& sources, mlir::MLIRContext& context, Readable readable)
      : sources_(sources),
        buffer_(*sources.getMemoryBuffer(sources.getMainFileID())),
        context_(context),
        readable_(readable) {}

  mlir::OwningOpRef<mlir::ModuleOp> read() {
    if (const auto fault = find_text_fault(buffer_.getBuffer())) {
      mlir::emitError(locate(buffer_.getBufferStart() + fault->offset), fault->message);
      return nullptr;
    }
    mlir::Block block;
    const mlir::ParserConfig config(&context_, /*verifyAfterParse=*/false);
    if (failed(mlir::parseAsmSourceFile(sources_, &block, config, &state_)) || failed(place_ops())) return nullptr;
    if (readable_ == Readable::kPrograms && failed(refuse_lowered_ops(block))) return nullptr;
    auto module = mlir::detail::constructContainerOpForParserIfNecessary<mlir::ModuleOp>(
        &block, &context_, locate(buffer_.getBufferStart()));
    if (!module || failed(mlir::verify(*module)) || failed(read_constants(*module))) return nullptr;
    for (auto function : module->getOps<mlir::func::FuncOp>()) {
      if (function.isPublic()) name_parameters(function);
    }
    if (failed(verify_signatures(*module))) return nullptr;
    return module;
  }

 private:
  mlir::FileLineColLoc locate(const char* place) const {
    const auto [line, column] = sources_.getLineAndColumn(llvm::SMLoc::getFromPointer(place));
    return mlir::FileLineColLoc::get(&context_, buffer_.getBufferIdentifier(), line, column);
  }

  // A loc(...) in the text replaces the parser's own location, and a message needs both.
  mlir::LogicalResult place_ops() const {
    for (const auto& block : state_.getBlockDefs()) {
      for (auto [argument, definition] : llvm::zip(block.block->getArguments(), block.arguments)) {
        if (definition.loc.isValid())
          argument.setLoc(located_at(locate(definition.loc.Start.getPointer()), argument.getLoc()));
      }
    }
    for (const auto& definition : state_.getOpDefs()) {
      if (!definition.loc.isValid()) continue;
      const char* name = definition.loc.Start.getPointer();
      definition.op->setLoc(located_at(locate(name), definition.op->getLoc()));
      // In the generic form, MLIR silently drops a misspelt attribute.
      if (*name == '"' && mlir::isa_and_nonnull<KCDialect, KCLDialect>(definition.op->getDialect())) {
        return error_at(definition.op) << "write it without quotes: %r = "
                                       << definition.op->getName().getStringRef()
                                       << " %a, ... {attributes} : (types) -> type";
      }
    }
    return mlir::success();
  }

  void name_parameters(mlir::func::FuncOp function) const {
    const auto& arguments = state_.getBlockDef(&function.front())->arguments;
    for (unsigned i = 0; i < function.getNumArguments(); ++i) {
      if (function.getArgAttr(i, kNameAttribute)) continue;
      const char* after_sigil = arguments[i].loc.Start.getPointer() + 1;
      const llvm::StringRef name(after_sigil, arguments[i].loc.End.getPointer() - after_sigil);
      function.setArgAttr(i, kNameAttribute, mlir::StringAttr::get(&context_, name));
    }
    for (unsigned i = 0; i < function.getNumResults(); ++i) {
      if (function.getResultAttr(i, kNameAttribute)) continue;
      function.setResultAttr(i, kNameAttribute, mlir::StringAttr::get(&context_, "result" + llvm::Twine(i)));
    }
  }

  llvm::SourceMgr& sources_;
  const llvm::MemoryBuffer& buffer_;
  mlir::MLIRContext& context_;
  Readable readable_;
  mlir::AsmParserState state_;
};

}  // namespace

std::unique_ptr<mlir::MLIRContext> make_context() {
  mlir::DialectRegistry registry;
  registry.insert<KCDialect, KCLDialect, mlir::func::FuncDialect, mlir::arith::ArithDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::tensor::TensorDialect>();
  auto context = std::make_unique<mlir::MLIRContext>(registry, mlir::MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  for (const ModelLoader attach : Registration<ModelLoader>::all()) attach(*context);
  context->printOpOnDiagnostic(false);
  return context;
}

mlir::OwningOpRef<mlir::ModuleOp> read_module(llvm::SourceMgr& sources, mlir::MLIRContext& context,
                                              Readable readable) {
  return Reader(sources, context, readable).read();
}

}  // namespace kernelc::ir
