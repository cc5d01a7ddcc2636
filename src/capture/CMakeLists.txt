pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf)
utrace_layer(capture)

# The system calls' names, from the kernel's headers.
find_file(SYSTEM_CALL_HEADER asm/unistd_64.h REQUIRED)
file(STRINGS ${SYSTEM_CALL_HEADER} names REGEX "^#define __NR_")
list(TRANSFORM names REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "names[\\2] = \"\\1\"")
file(CONFIGURE OUTPUT system_call_names.inc CONTENT "${names};\n")
target_include_directories(utrace_capture PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_dependencies(utrace_capture utrace_bpf)
target_compile_definitions(utrace_capture PRIVATE UTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(utrace_capture PUBLIC utrace_symbolizer utrace_trace utrace_bpf
                      PRIVATE PkgConfig::LIBBPF)
