kernelc_add_test(cli_formats_test
  SOURCES conversion_test.cpp files_test.cpp
  LIBRARIES kernelc_formats kernelc_numerics)
# So that a test can model a file system that has no unnamed files.
target_link_options(cli_formats_test PRIVATE LINKER:--wrap=open)
kernelc_add_test(cli_check_test SOURCES check_test.cpp check_solves_test.cpp
                 LIBRARIES kernelc_check kernelc_formats nlohmann_json::nlohmann_json)

kernelc_add_pytest(cli_commands)
