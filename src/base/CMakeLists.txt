find_package(fmt REQUIRED)
utrace_layer(base)
target_include_directories(utrace_base PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(utrace_base PUBLIC fmt::fmt Threads::Threads)
