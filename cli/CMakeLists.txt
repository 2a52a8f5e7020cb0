find_package(CLI11 2 REQUIRED)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

add_executable(sardonyx_cli
  bench.cc comparison.cc display.cc files.cc inputs.cc inspect.cc main.cc npy.cc npz.cc run.cc test.cc train.cc)
target_link_libraries(sardonyx_cli PRIVATE
  sardonyx_internal CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::re2 PkgConfig::zip)
set_target_properties(sardonyx_cli PROPERTIES OUTPUT_NAME sardonyx RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Optimizing the argument parser would triple its compile time, and gain nothing.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
