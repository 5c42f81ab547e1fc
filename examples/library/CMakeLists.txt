cmake_minimum_required(VERSION 3.20)
project(example CXX)

find_package(tollgate REQUIRED)
add_executable(ask ask.cpp)
target_link_libraries(ask PRIVATE tollgate::tollgate)
