file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bloomgate_filter ${sources})
add_library(bloomgate::filter ALIAS bloomgate_filter)
set_target_properties(bloomgate_filter PROPERTIES EXPORT_NAME filter POSITION_INDEPENDENT_CODE ON)
target_compile_features(bloomgate_filter PUBLIC cxx_std_20)
target_compile_options(bloomgate_filter PRIVATE -fno-semantic-interposition)
target_include_directories(bloomgate_filter PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/bloomgate>)
target_include_directories(bloomgate_filter SYSTEM PRIVATE
  ${XXHASH_INCLUDE_DIR} $<TARGET_PROPERTY:Boost::headers,INTERFACE_INCLUDE_DIRECTORIES>)
# By path, so that the installed package needs no find_package() of its own.
target_link_libraries(bloomgate_filter
  PUBLIC -pthread
  PRIVATE ${BOOST_URL_LIBRARY} ${HIGHWAY_LIBRARY} ${UTF8PROC_LIBRARY}
          ${XXHASH_LIBRARY})

# Only some builds of xxHash can choose their vector code at run time.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_INCLUDES ${XXHASH_INCLUDE_DIR})
set(CMAKE_REQUIRED_LIBRARIES ${XXHASH_LIBRARY})
check_cxx_symbol_exists(XXH3_128bits_withSecret_dispatch xxh_x86dispatch.h XXHASH_DISPATCHES)
if(XXHASH_DISPATCHES)
  target_compile_definitions(bloomgate_filter PRIVATE BLOOMGATE_XXHASH_DISPATCHES)
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/bloomgate)
write_basic_package_version_file(bloomgate-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS bloomgate_filter EXPORT bloomgate COMPONENT library)
install(EXPORT bloomgate FILE bloomgate-config.cmake NAMESPACE bloomgate::
        DESTINATION ${package_dir} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/bloomgate-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)
install(FILES bytes.h digest.h error_model.h filter.h image.h key_rules.h layer.h layer_shape.h line_array.h
              local_filter.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/bloomgate/filter COMPONENT library)
