# libsardonyx_cuda.so needs NVIDIA's headers to build, but no GPU, no nvcc and none of their libraries.

if(NOT SARDONYX_NVIDIA_WHEELS)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as wheels; print(next(iter(wheels.__path__)))"
    OUTPUT_VARIABLE toolkit OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET toolkit PARENT_PATH SARDONYX_NVIDIA_WHEELS)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)

# The kernels' source goes into the library as text, for NVRTC.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cuh)
set(kernel_files ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cc)
add_custom_command(OUTPUT ${kernel_files}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=${kernel_files} -P ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake
  VERBATIM)

add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE
  ${SARDONYX_NVIDIA_WHEELS}/cu13/include ${SARDONYX_NVIDIA_WHEELS}/cu13/include/cccl ${SARDONYX_NVIDIA_WHEELS}/cudnn/include)

add_library(sardonyx_cuda MODULE ${sources} ${kernel_files})
target_link_libraries(sardonyx_cuda PRIVATE sardonyx_internal nvidia_headers ${CMAKE_DL_LIBS})
# dlopen searches these paths too, and so finds the libraries of the wheels that are installed beside the package.
set_target_properties(sardonyx_cuda PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:sardonyx>
  BUILD_RPATH "${SARDONYX_NVIDIA_WHEELS}/cu13/lib;${SARDONYX_NVIDIA_WHEELS}/cudnn/lib"
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cudnn/lib")
