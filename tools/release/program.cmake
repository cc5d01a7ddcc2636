set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
set(generated ${PROJECT_BINARY_DIR}/src/cli)
set(share ${CMAKE_INSTALL_DATADIR})

install(TARGETS utrace)
install(FILES ${generated}/utrace.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${generated}/utrace.bash DESTINATION ${share}/bash-completion/completions RENAME utrace)
install(FILES ${generated}/utrace.fish DESTINATION ${share}/fish/vendor_completions.d)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

# The Debian package has other places for these two.
install(FILES ${generated}/utrace.zsh DESTINATION ${share}/zsh/site-functions RENAME _utrace
        COMPONENT local)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC COMPONENT local)
