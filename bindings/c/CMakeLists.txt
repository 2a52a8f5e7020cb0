# libonnxruntime.so.1 gets a folder of its own, so that it stands in for the real one only where it is asked to.
add_library(onnxruntime SHARED
  allocator.cc environment.cc io_binding.cc metadata.cc options.cc sessions.cc table.cc types.cc values.cc)
target_link_libraries(onnxruntime PRIVATE sardonyx_internal)
target_include_directories(onnxruntime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(onnxruntime PROPERTIES
  SOVERSION 1
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/onnxruntime)

# A linked client asks for its release's symbol version, patch number included.
set(newest 1.32.0)
set(script "SARDONYX_PRIVATE { local: *; };\n")
set(exports "")
foreach(minor RANGE 17 32)
  foreach(patch RANGE 0 5)
    set(release 1.${minor}.${patch})
    string(APPEND script "VERS_${release} {};\n")
    set(at @)
    if(release STREQUAL newest)
      set(at @@)
    endif()
    foreach(name OrtGetApiBase
        OrtSessionOptionsAppendExecutionProvider_CPU OrtSessionOptionsAppendExecutionProvider_CUDA)
      string(APPEND exports "asm(\".symver sardonyx_${name}, ${name}${at}VERS_${release}\");\n")
    endforeach()
  endforeach()
endforeach()
file(GENERATE OUTPUT exports.h CONTENT "${exports}")
file(GENERATE OUTPUT versions.map CONTENT "${script}")
target_link_options(onnxruntime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
