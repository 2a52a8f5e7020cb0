find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(sardonyx_kernel_bench EXCLUDE_FROM_ALL ${sources})
target_include_directories(sardonyx_kernel_bench PRIVATE .)
target_link_libraries(sardonyx_kernel_bench PRIVATE sardonyx_internal hwy::hwy benchmark::benchmark_main)
