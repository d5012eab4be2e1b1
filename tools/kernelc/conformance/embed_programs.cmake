# Writes OUTPUT, which defines test_programs() as the text of FILES.
set(entries "")
foreach(path IN LISTS FILES)
  file(READ "${path}" text)
  cmake_path(GET path FILENAME name)
  string(APPEND entries "      {\"${name}\", R\"kernelc_source(${text})kernelc_source\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"tools/kernelc/conformance/cases.hpp\"

std::span<const kernelc::conformance::TestProgram> kernelc::conformance::test_programs() {
  static constexpr TestProgram kPrograms[] = {
${entries}  };
  return kPrograms;
}
")
