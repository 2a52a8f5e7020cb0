find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  src/arrays.cc src/device.cc src/graph_builder.cc src/interrupt.cc src/module.cc src/runner.cc
  src/trainer.cc src/values.cc)
target_link_libraries(_core PRIVATE sardonyx Python::NumPy)

# The build folder holds an importable package, for PYTHONPATH=BUILD/python. Its Python files are links, so
# that editing one needs no build.
set(package ${PROJECT_BINARY_DIR}/python/sardonyx)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB python_files CONFIGURE_DEPENDS sardonyx/*.py sardonyx/*.pyi sardonyx/py.typed)
list(APPEND python_files ${CMAKE_CURRENT_SOURCE_DIR}/sardonyx/torch)
foreach(file IN LISTS python_files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
