# tbuf::tbuf is the library. tbuf::abi is the headers alone, for backend and op plugins.
if(TARGET tbuf::tbuf)
  return()
endif()

# Links are resolved first: Debian's /lib is one, and there is no /include beside it.
get_filename_component(_tbuf_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_tbuf_prefix "${_tbuf_prefix}/../../.." ABSOLUTE)

add_library(tbuf::abi INTERFACE IMPORTED)
set_target_properties(tbuf::abi PROPERTIES
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_tbuf_prefix}/include")

add_library(tbuf::tbuf SHARED IMPORTED)
set_target_properties(tbuf::tbuf PROPERTIES
  IMPORTED_LOCATION "${_tbuf_prefix}/lib/libtbuf.so.1"
  IMPORTED_SONAME libtbuf.so.1
  INTERFACE_LINK_LIBRARIES "tbuf::abi;-pthread")

unset(_tbuf_prefix)
