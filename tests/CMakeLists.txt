find_package(GTest REQUIRED)

foreach(layer support base ir ops onnx passes runtime cpu api)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS ${layer}/*.cc)
  list(APPEND sources ${layer_sources})
endforeach()

add_executable(sardonyx_tests EXCLUDE_FROM_ALL ${sources})
target_include_directories(sardonyx_tests PRIVATE . ${PROTOZERO_INCLUDE_DIR})
set_source_files_properties(onnx/operator_list_test.cc PROPERTIES COMPILE_DEFINITIONS SARDONYX_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The code under test is in the library; the tests themselves only need to compile quickly.
target_compile_options(sardonyx_tests PRIVATE -O0)
target_link_libraries(sardonyx_tests PRIVATE sardonyx_internal GTest::gtest_main)

# A cap above what the CPU has gives its best.
foreach(isa avx512 avx2 sse4 scalar)
  add_test(NAME engine_${isa} COMMAND sardonyx_tests --gtest_brief=1)
  set_tests_properties(engine_${isa} PROPERTIES ENVIRONMENT SARDONYX_MAX_ISA=${isa})
endforeach()

if(SARDONYX_CUDA)
  add_library(fake_driver MODULE cuda/fake_driver.cc)
  target_link_libraries(fake_driver PRIVATE nvidia_headers)
  foreach(name libcuda.so.1 libcublasLt.so.13 libcudnn.so.9)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_gpu)
    file(CREATE_LINK ../libfake_driver.so ${CMAKE_CURRENT_BINARY_DIR}/fake_gpu/${name} SYMBOLIC)
  endforeach()
endif()
