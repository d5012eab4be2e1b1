file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kernelc_plan STATIC ${sources})
target_link_libraries(kernelc_plan PUBLIC kernelc_plan_ops PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
