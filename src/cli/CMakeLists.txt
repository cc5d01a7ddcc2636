find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(utrace ${sources})
set_target_properties(utrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(utrace PRIVATE UTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(utrace PRIVATE utrace_views utrace_symbolizer CLI11::CLI11
                                     $<TARGET_NAME_IF_EXISTS:utrace_capture>)
# CLI11 compiles slowly, so an edit elsewhere should not rebuild the files that include it.
set_source_files_properties(parser.cpp live_options.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
install(TARGETS utrace)
