foreach(layer base ir ops onnx passes runtime cpu training api)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS ${layer}/*.cc)
  list(APPEND sources ${layer_sources})
endforeach()

add_library(sardonyx SHARED ${sources})
add_library(sardonyx::sardonyx ALIAS sardonyx)
target_compile_features(sardonyx PUBLIC cxx_std_20)
target_include_directories(sardonyx
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE . ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(sardonyx PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json PkgConfig::re2 Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_compile_options(sardonyx PRIVATE -fno-semantic-interposition)
target_link_options(sardonyx PRIVATE LINKER:-Bsymbolic-functions LINKER:--exclude-libs,ALL)
set_target_properties(sardonyx PROPERTIES
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(api/version.cc PROPERTIES COMPILE_DEFINITIONS SARDONYX_VERSION="${PROJECT_VERSION}")

# For the tests, the benchmarks and the GPU back end, which use the engine's own headers.
add_library(sardonyx_internal INTERFACE)
target_include_directories(sardonyx_internal INTERFACE .)
target_link_libraries(sardonyx_internal INTERFACE sardonyx fmt::fmt Threads::Threads)

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpu/kernels/*.cc)
if(SARDONYX_ONLY_ISA)
  set(kernel_flags -march=native -DHWY_COMPILE_ONLY_STATIC -DHWY_BASELINE_TARGETS=HWY_${SARDONYX_ONLY_ISA})
else()
  set(kernel_flags "-DHWY_DISABLED_TARGETS=(~(HWY_SSE4|HWY_AVX2|HWY_AVX3|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
endif()
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "${kernel_flags}")
