# BUILD/node is the package, ready for `npm pack`. The headers come from `npm ci` in this folder.
set(package ${PROJECT_BINARY_DIR}/node)

add_library(sardonyx_node MODULE native/addon.cc native/values.cc)
target_include_directories(sardonyx_node SYSTEM PRIVATE node_modules/node-addon-api node_modules/node-api-headers/include)
target_compile_definitions(sardonyx_node PRIVATE
  NAPI_VERSION=8 NODE_ADDON_API_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL
  NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_link_libraries(sardonyx_node PRIVATE sardonyx_internal)
# The engine's threads outlive a worker thread, at whose end Node unloads the addons that it loaded.
target_link_options(sardonyx_node PRIVATE LINKER:-z,nodelete)
set_target_properties(sardonyx_node PROPERTIES OUTPUT_NAME sardonyx PREFIX "" SUFFIX .node)
bundle_with_engine(sardonyx_node ${package}/bin)

foreach(file package.json lib/backend.js lib/index.d.ts lib/index.js lib/tensors.js)
  configure_file(${file} ${package}/${file} COPYONLY)
endforeach()
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${package}/LICENSE COPYONLY)
