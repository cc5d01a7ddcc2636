# What leaves the build folder: installed files, the Debian package and the static binary.
include(GNUInstallDirs)
include(program.cmake)
include(symbolizer.cmake)
include(debian.cmake)
include(static.cmake)
