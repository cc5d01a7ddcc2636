pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf)
utrace_layer(capture)
add_dependencies(utrace_capture utrace_bpf)
target_compile_definitions(utrace_capture PRIVATE UTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(utrace_capture PUBLIC utrace_symbolizer utrace_trace utrace_bpf
                      PRIVATE PkgConfig::LIBBPF)
