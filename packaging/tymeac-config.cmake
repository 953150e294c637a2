# find_package(tymeac) gives the target tymeac::tymeac.

if(NOT TARGET tymeac::tymeac)
  get_filename_component(_tymeac_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(tymeac::tymeac SHARED IMPORTED)
  set_target_properties(tymeac::tymeac PROPERTIES
    IMPORTED_LOCATION "${_tymeac_prefix}/lib/libtymeac.so.1"
    IMPORTED_SONAME "libtymeac.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${_tymeac_prefix}/include")
  unset(_tymeac_prefix)
endif()
