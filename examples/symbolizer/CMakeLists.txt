# A project of its own, which uses the installed symbolizer.
cmake_minimum_required(VERSION 3.22)
project(find_functions LANGUAGES CXX)

find_package(utrace 0.1 REQUIRED)
add_executable(find_functions find_functions.cpp)
target_link_libraries(find_functions PRIVATE utrace::symbolizer)
