# Components: `server` and `library` go under any prefix. `system` has fixed paths, so it is installed
# only when asked for by name, as the .deb does.
set(here ${CMAKE_CURRENT_LIST_DIR})

install(TARGETS bloomgate COMPONENT server)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/docs COMPONENT server)
install(FILES config/example.toml DESTINATION ${CMAKE_INSTALL_DOCDIR}/config COMPONENT server)

# The binary writes its own completion scripts.
function(install_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion-${shell})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:bloomgate>\" completion ${shell}
                                OUTPUT_FILE \"${script}\" COMMAND_ERROR_IS_FATAL ANY)"
          COMPONENT server)
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name}
          COMPONENT server)
endfunction()
if(NOT CMAKE_CROSSCOMPILING)
  install_completion(bash bash-completion/completions bloomgate)
  install_completion(fish fish/vendor_completions.d bloomgate.fish)
  install_completion(zsh zsh/vendor-completions _bloomgate)
endif()

install(FILES config/example.toml DESTINATION /etc/bloomgate RENAME bloomgate.toml
        COMPONENT system EXCLUDE_FROM_ALL)
install(FILES ${here}/bloomgate.service DESTINATION /lib/systemd/system
        COMPONENT system EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "bloomgate maintainers <maintainers@bloomgate.invalid>"
    CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Bloom filter server and client")
set(CPACK_PACKAGE_DESCRIPTION "Keeps named Bloom, counting and cuckoo filters on disk, and serves them
over HTTP and the Redis protocol.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_ALL server system)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, init-system-helpers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${here}/conffiles ${here}/postinst ${here}/prerm ${here}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
