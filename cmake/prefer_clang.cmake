# Clang compiles the kernels better than GCC does, so a recent one is used unless a compiler is named.
# scikit-build-core always sets CXX; pyproject.toml passes on the user's own as CMAKE_CXX_COMPILER.
if(NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(SARDONYX_CLANG NAMES clang++-19 clang++-22 clang++-21 clang++-20 clang++-18)
  if(SARDONYX_CLANG)
    set(CMAKE_CXX_COMPILER ${SARDONYX_CLANG} CACHE FILEPATH "The C++ compiler" FORCE)
  endif()
endif()
