# Hosts that embed kernelc. Against an installed tree:
#
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(kernelc-examples LANGUAGES C CXX)

if(NOT TARGET kernelc::runtime)
  find_package(kernelc 0.1 REQUIRED)
endif()

add_executable(example-bundle bundle.c)
target_link_libraries(example-bundle PRIVATE kernelc::runtime)

find_package(nlohmann_json QUIET)
if(nlohmann_json_FOUND)
  add_executable(example-model model.cpp)
  target_compile_features(example-model PRIVATE cxx_std_20)
  target_link_libraries(example-model PRIVATE kernelc::runtime nlohmann_json::nlohmann_json)
endif()

if(TARGET kernelc::compiler)
  add_executable(example-compile compile.c)
  target_link_libraries(example-compile PRIVATE kernelc::compiler)
endif()

# It needs only the header of the Driver API, and opens the driver when it runs.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND AND TARGET kernelc::compiler)
  add_executable(example-stream stream.cpp)
  target_compile_features(example-stream PRIVATE cxx_std_20)
  target_include_directories(example-stream SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(example-stream PRIVATE kernelc::compiler ${CMAKE_DL_LIBS})
endif()
