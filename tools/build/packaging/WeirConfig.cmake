# find_package(Weir) gives Weir::weir, for real adapters, and Weir::sim, for simulated ones.

function(_weir_import target library)
  if(TARGET ${target})
    return()
  endif()
  # The real path, because /lib may be a link to /usr/lib.
  get_filename_component(here "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(prefix "${here}/../../.." ABSOLUTE)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/${library}"
    IMPORTED_SONAME "${library}"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20)
endfunction()

_weir_import(Weir::weir libweir.so.0)
_weir_import(Weir::sim libweir-sim.so.0)
