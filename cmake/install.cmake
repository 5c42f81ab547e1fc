include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tollgate)
install(TARGETS tollgate)
install(TARGETS tollgate_shared EXPORT library)
install(FILES include/tollgate/limiter.hpp include/tollgate/tollgate.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tollgate)
install(DIRECTORY deploy/ DESTINATION ${CMAKE_INSTALL_DATADIR}/tollgate)

install(EXPORT library NAMESPACE tollgate:: FILE tollgateConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tollgateConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tollgateConfigVersion.cmake DESTINATION ${package_dir})

# Relative to the file itself, so that it holds under any prefix.
file(RELATIVE_PATH up_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
file(CONFIGURE OUTPUT tollgate.pc @ONLY CONTENT [[
prefix=${pcfiledir}/@up_to_prefix@

Name: tollgate
Description: Rate limits decided in local memory
Version: @PROJECT_VERSION@
Cflags: -I${prefix}@CMAKE_INSTALL_INCLUDEDIR@
Libs: -L${prefix}@CMAKE_INSTALL_LIBDIR@ -ltollgate
]])
install(FILES ${PROJECT_BINARY_DIR}/tollgate.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
