# Hands a CMake project's kernel build to opkiln. `opkiln cmake` prints this file's path.
#
#   opkiln_add_kernels(<target> [ALL] [INSTALL] [ALLOW_PARTIAL] [SOURCE_DIR <dir>] [BUILD_DIR <dir>]
#                      [UNITS <unit>...] [OPS <op>...] [VENDOR <name>] [THIRD_PARTY <dir>] [OPTIONS <flag>...])
#
# A keyword that is left out is taken from the variable that the CANN operator repositories use for it.

include_guard(GLOBAL)
cmake_policy(VERSION 3.16...3.25)

find_program(OPKILN_EXECUTABLE opkiln DOC "The opkiln program")

# Commands are kept as shell text, because a CMake list would split a value at its semicolons.
function(_opkiln_append variable word)
  string(REPLACE "'" "'\\''" word "${word}")
  set(${variable} "${${variable}} '${word}'" PARENT_SCOPE)
endfunction()

function(opkiln_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 given
    "ALL;INSTALL;ALLOW_PARTIAL" "SOURCE_DIR;BUILD_DIR;VENDOR;THIRD_PARTY" "UNITS;OPS;OPTIONS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "opkiln_add_kernels: unknown arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT OPKILN_EXECUTABLE)
    message(FATAL_ERROR "opkiln is not on PATH. Install it, or set OPKILN_EXECUTABLE.")
  endif()

  set(usual_UNITS "${ASCEND_COMPUTE_UNIT}")
  set(usual_OPS "${ASCEND_OP_NAME}")
  set(usual_THIRD_PARTY "${CANN_3RD_LIB_PATH}")
  set(usual_SOURCE_DIR "${PROJECT_SOURCE_DIR}")
  set(usual_BUILD_DIR "${PROJECT_BINARY_DIR}")
  set(usual_VENDOR "")
  if(ENABLE_CUSTOM)
    set(usual_VENDOR "${VENDOR_NAME}")
  endif()
  foreach(keyword UNITS OPS THIRD_PARTY SOURCE_DIR BUILD_DIR VENDOR)
    if(NOT DEFINED given_${keyword})
      set(given_${keyword} "${usual_${keyword}}")
    endif()
  endforeach()
  get_filename_component(source "${given_SOURCE_DIR}" ABSOLUTE)
  get_filename_component(build "${given_BUILD_DIR}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  if(NOT EXISTS "${source}/ops.toml")
    message(FATAL_ERROR "There is no ${source}/ops.toml. Run `opkiln init` in that folder.")
  endif()

  set(flags "")
  _opkiln_append(flags "--build-dir=${build}")
  set(names soc ops vendor_name cann_3rd_lib_path bisheng_flags kernel_template_input)
  set(variables given_UNITS given_OPS given_VENDOR given_THIRD_PARTY BISHENG_FLAGS KERNEL_TEMPLATE_INPUT)
  foreach(variable IN LISTS variables)
    list(POP_FRONT names name)
    if(NOT "${${variable}}" STREQUAL "")
      _opkiln_append(flags "--${name}=${${variable}}")
    endif()
  endforeach()
  foreach(name experimental mssanitizer oom dump_cce)
    string(TOUPPER "ENABLE_${name}" variable)
    if(${variable})
      _opkiln_append(flags "--${name}")
    endif()
  endforeach()
  # Whoever gives build.sh one of these together with --pkg has asked for such a package.
  if(given_ALLOW_PARTIAL OR ENABLE_MSSANITIZER OR ENABLE_OOM OR ENABLE_DUMP_CCE
     OR NOT "${BISHENG_FLAGS}${KERNEL_TEMPLATE_INPUT}" STREQUAL "")
    _opkiln_append(flags "--allow-partial")
  endif()
  foreach(word IN LISTS given_OPTIONS)
    _opkiln_append(flags "${word}")
  endforeach()

  set(words_source "")
  set(words_program "")
  set(words_archive "")
  _opkiln_append(words_source "${source}")
  _opkiln_append(words_program "${OPKILN_EXECUTABLE}")
  _opkiln_append(words_archive "${build}/package/kernels.tar.gz")
  set(script "${CMAKE_CURRENT_BINARY_DIR}/opkiln-${target}.sh")
  file(WRITE "${script}" "# Written by Opkiln.cmake. Builds the kernels; given a folder, also unpacks their package there.
set -e
case \${MAKEFLAGS%% *} in -* | *=*) ;; *n*) exit 0 ;; esac  # make -n runs a line that names $(MAKE)
cd${words_source}
[ $# -gt 0 ] || exec${words_program} binary${flags}
${words_program} package${flags}
mkdir -p \"$1\"
exec tar --no-same-owner -xzmf${words_archive} -C \"$1\"
")

  set(all "")
  if(given_ALL)
    set(all ALL)
  endif()
  set(launcher "")
  if(CMAKE_GENERATOR MATCHES "Makefiles")
    set(launcher env "OPKILN_MAKE=$(MAKE)")  # make passes its jobserver only to a line that names this variable
  endif()
  # It always runs: opkiln knows better than make whether there is anything to do.
  add_custom_target(${target} ${all} COMMAND ${launcher} sh "opkiln-${target}.sh" USES_TERMINAL VERBATIM)

  if(given_INSTALL)
    install(CODE "
      get_filename_component(opkiln_into \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
      execute_process(COMMAND sh [==[${script}]==] \"\${opkiln_into}\" RESULT_VARIABLE opkiln_status)
      if(opkiln_status)
        message(FATAL_ERROR \"opkiln could not package the kernels\")
      endif()
    ")
  endif()
endfunction()
