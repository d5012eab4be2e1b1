// The front end's calls for compiling a bundle again.
#include <kernelc/frontend.h>

#include "plan/json.hpp"
#include "runtime/api/handles.hpp"
#include "runtime/bundle/outdated.hpp"
#include "runtime/bundle/toolchain.hpp"

namespace plan = kernelc::plan;
namespace runtime = kernelc::runtime;

const char* kc_frontend_label(const kc_program* program) { return program->object->label.c_str(); }

kc_error* kc_frontend_outdated(kc_context* context, const kc_program* program, const kc_device* device,
                               kc_bytes** compilation_json) {
  return runtime::guarded(__func__, {context, program, compilation_json}, [&] {
    const runtime::Device* chosen = device != nullptr ? device->object.get() : nullptr;
    *compilation_json = new kc_bytes{plan::to_text(outdated_part(*context->object, *program->object, chosen))};
  });
}

kc_error* kc_frontend_reassemble(kc_context* context, const kc_program* original,
                                 const kc_frontend_compilation* compilation, kc_program** program) {
  return runtime::guarded(__func__, {context, original, compilation, program}, [&] {
    runtime::Program fresh = assemble(*context->object, *compilation);
    *program = new kc_program{
        std::make_shared<runtime::Program>(with_current_targets(std::move(fresh), *original->object))};
  });
}
