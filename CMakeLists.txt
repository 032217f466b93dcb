cmake_minimum_required(VERSION 3.26)
project(resample LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)

# One module for each instruction set, all from the same sources.
function(add_build name)
  set(module _cpu_${name})
  Python_add_library(${module} MODULE USE_SABI 3.11 WITH_SOABI ${sources})
  set_target_properties(${module} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${module} PRIVATE kernels/cpu)
  # Left to itself, the compiler would fuse a product in one loop and not in its twin.
  target_compile_options(${module} PRIVATE -Wall -Wextra -ffp-contract=off -fno-math-errno -fno-trapping-math ${ARGN})
  target_compile_definitions(${module} PRIVATE MODULE_NAME="${module}" MODULE_INIT=PyInit_${module})
  target_link_libraries(${module} PRIVATE Threads::Threads)
  install(TARGETS ${module} LIBRARY DESTINATION resample_cli/native)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" IS_X86)
if(IS_X86)
  # SSE4.2 is the least that NumPy's own wheels ask for.
  add_build(baseline -msse4.2)
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
  add_build(avx2 ${avx2})
  # On a Xeon, AVX2 takes 15 to 53% longer than this build for most jobs that sum, and about as
  # long for those that copy or vote. It asks for Ice Lake or Zen 4, since earlier CPUs with
  # AVX-512 slow their clocks for it.
  add_build(avx512 ${avx2} -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2
           -Wno-uninitialized -Wno-maybe-uninitialized) # GCC 12 warns of its own intrinsics
else()
  add_build(baseline)
endif()
