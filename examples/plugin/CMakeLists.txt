# A plugin that needs only kernelc's installed header:
#
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && kernelc check-plugin build/toy.toml
cmake_minimum_required(VERSION 3.25)
project(kernelc-toy LANGUAGES C)

if(NOT TARGET kernelc::plugin)
  find_package(kernelc 0.1 REQUIRED)
endif()

add_library(toy MODULE toy.c)
target_link_libraries(toy PRIVATE kernelc::plugin)
set_target_properties(toy PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
configure_file(toy.toml toy.toml COPYONLY)
