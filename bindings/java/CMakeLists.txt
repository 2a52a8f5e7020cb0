# Only the headers are needed, and FindJNI misses most JDKs: take those of the one that will build the jar.
find_package(Java 17 REQUIRED COMPONENTS Development)
file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
cmake_path(SET headers NORMALIZE ${javac}/../../include)

add_library(sardonyx_jni MODULE native/java.cc native/methods.cc)
target_include_directories(sardonyx_jni SYSTEM PRIVATE ${headers} ${headers}/linux)
target_link_libraries(sardonyx_jni PRIVATE sardonyx_internal)
# pom.xml takes the libraries from here.
bundle_with_engine(sardonyx_jni ${PROJECT_BINARY_DIR}/java/native)
