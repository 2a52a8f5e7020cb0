# AddressSanitizer and UBSan, for `make memcheck`. Their runtime is shared, so that Python can preload it.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only -fno-omit-frame-pointer")
add_compile_options(${sanitizers})
add_link_options(${sanitizers} -shared-libsan -frtlib-add-rpath)
