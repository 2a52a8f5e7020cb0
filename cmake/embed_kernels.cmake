# Writes OUTPUT, a C++ file that holds the text of FILES.
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} contents)
  string(APPEND entries "    {\"${name}\", R\"cuh(${contents})cuh\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cuda/codegen/compiler.h\"

std::span<const sardonyx::cuda::KernelFile> sardonyx::cuda::kernel_files() {
  static constexpr KernelFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
