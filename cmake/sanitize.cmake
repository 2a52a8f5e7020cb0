# AddressSanitizer and UBSan, for `make memcheck`. Their runtime is shared, so that Python can preload it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET sanitizer_runtime PARENT_PATH sanitizer_folder)
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only -fno-omit-frame-pointer")
add_compile_options(${sanitizers})
add_link_options(${sanitizers} -shared-libsan LINKER:-rpath,${sanitizer_folder})
