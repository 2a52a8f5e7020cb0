cmake_minimum_required(VERSION 3.22)
project(classify CXX)

find_package(sardonyx 0.1 REQUIRED)

add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE sardonyx::sardonyx)
