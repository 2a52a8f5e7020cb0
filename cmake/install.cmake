if(SKBUILD)
  # A wheel keeps everything side by side, inside the Python package.
  set_target_properties(_core sardonyx_cli PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _core sardonyx sardonyx_cli DESTINATION sardonyx)
  if(SARDONYX_CUDA)
    install(TARGETS sardonyx_cuda DESTINATION sardonyx)
  endif()
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(sardonyx_cli PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
install(TARGETS sardonyx_cli)
# Off the loader's path, where it would displace a real ONNX Runtime.
set_target_properties(onnxruntime PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/..")
install(TARGETS onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR}/sardonyx)
install(TARGETS sardonyx EXPORT sardonyx)
if(SARDONYX_CUDA)
  install(TARGETS sardonyx_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/sardonyx TYPE INCLUDE)

# The library is shared and its headers need no other package, so the exported target is the whole config file.
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sardonyx)
install(EXPORT sardonyx NAMESPACE sardonyx:: FILE sardonyx-config.cmake DESTINATION ${config_folder})
write_basic_package_version_file(sardonyx-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sardonyx-config-version.cmake DESTINATION ${config_folder})
