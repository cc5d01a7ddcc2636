pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
find_package(ZLIB REQUIRED)
utrace_layer(views)
# RapidJSON and protozero are headers alone.
target_link_libraries(utrace_views PUBLIC utrace_analysis PRIVATE PkgConfig::NCURSES ZLIB::ZLIB)
# The macros of ncurses must not reach the rest of a batch.
set_source_files_properties(top/terminal.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The flame graph's page, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS export/flamegraph.html)
file(READ export/flamegraph.html page)
file(CONFIGURE OUTPUT flamegraph.html.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(utrace_views PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# RapidJSON 1.1 adds to a null pointer when it first grows a buffer, which is harmless.
target_compile_options(utrace_views PRIVATE -fno-sanitize=pointer-overflow)
