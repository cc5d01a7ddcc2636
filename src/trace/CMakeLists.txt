pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
utrace_layer(trace)
target_link_libraries(utrace_trace PUBLIC utrace_base PRIVATE PkgConfig::ZSTD)
