# Writes OUTPUT, which defines embedded_sources() as the text of FILES and of all that they include, each named by
# its path below ROOT.
# The #line keeps the working directory, which NVRTC puts before any relative name, out of the compiled files.
#
# It also defines kernel_interface(), a digest of the headers that both the host and the kernels can compile. NVRTC
# sees only these files, and the host includes no .cuh, so those are all the others. Comments and spacing don't count.
set(pending ${FILES})
while(pending)
  list(POP_FRONT pending path)
  file(STRINGS "${path}" included REGEX "^#include \".*\\.hpp\"")
  list(TRANSFORM included REPLACE "^#include \"([^\"]*)\".*" "${ROOT}/\\1")
  list(REMOVE_ITEM included ${FILES})
  list(APPEND FILES ${included})
  list(APPEND pending ${included})
endwhile()
list(SORT FILES)
list(TRANSFORM FILES REPLACE " " "\\\\ " OUTPUT_VARIABLE dependencies)
list(JOIN dependencies " " dependencies)
string(REPLACE " " "\\ " target "${OUTPUT}")
file(WRITE "${OUTPUT}.d" "${target}: ${dependencies}\n")

set(entries "")
set(shared_code "")
foreach(path IN LISTS FILES)
  file(READ "${path}" text)
  file(RELATIVE_PATH name "${ROOT}" "${path}")
  string(APPEND entries "    {\"${name}\", R\"kernelc_source(#line 1 \"/kernelc/${name}\"\n${text})kernelc_source\"},\n")
  if(NOT name MATCHES "\\.cuh$")
    string(REGEX REPLACE "//[^\n]*|/\\*[^*]*\\*+([^/*][^*]*\\*+)*/|\\\\\n|[ \t\r\n]+" "" code "${text}")
    string(APPEND shared_code "${code}")
  endif()
endforeach()
string(SHA256 digest "${shared_code}")
string(SUBSTRING "${digest}" 0 16 digest)
file(WRITE "${OUTPUT}" "#include \"backends/cuda/host/jit/index.hpp\"
#include \"backends/cuda/host/jit/sources.hpp\"

const char* kernelc::cuda::kernel_interface() { return \"${digest}\"; }

std::span<const kernelc::cuda::Source> kernelc::cuda::embedded_sources() {
  static constexpr Source kSources[] = {
${entries}  };
  return kSources;
}
")
