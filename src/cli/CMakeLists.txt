find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(utrace ${sources})
set_target_properties(utrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(utrace PRIVATE UTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(utrace PRIVATE utrace_views utrace_symbolizer CLI11::CLI11
                                     utrace_capture)
# CLI11 compiles slowly, so an edit elsewhere should not rebuild the file that includes it.
set_source_files_properties(parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
install(TARGETS utrace)
