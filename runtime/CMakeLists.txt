# A static library with one object per concern, so that a program links only the routines, and the libraries behind
# them, that it calls.
set(libraries zip jansson csv openblas fftw3_threads fftw3f_threads fftw3 fftw3f gomp m)

# Only the header: the library is loaded when a launcher has started the program.
find_path(TNS_MPI_INCLUDE mpi.h PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi/include REQUIRED)

function(runtime_library name)
  tns_folder(${name} ${libraries})
  target_include_directories(tns_${name} SYSTEM PRIVATE ${TNS_MPI_INCLUDE})
  target_compile_options(tns_${name} PRIVATE -O2 -fopenmp -ffunction-sections -fdata-sections)
  # Square roots and choices can then be vectors, and complex division is inline, as in LAPACK.
  target_compile_options(tns_${name} PRIVATE -fno-math-errno -fno-trapping-math $<$<C_COMPILER_ID:GNU>:-fcx-fortran-rules>)
endfunction()

# Where a vector of these methods is several of the processor's, it stays in registers only if its loop is written out.
set_source_files_properties(fft/butterflies.c lapack/groups.c lapack/medium.c PROPERTIES
                            COMPILE_OPTIONS "-ffp-contract=fast;$<$<C_COMPILER_ID:GNU>:-fpeel-loops>")

runtime_library(runtime)

add_library(tns_numerics MODULE numerics.c)
target_link_libraries(tns_numerics PRIVATE tns_runtime)

# What the compiler builds must load into programs that have no sanitizer, so it gets a plain runtime.
if(TNS_SANITIZE)
  runtime_library(runtime_plain)
  target_compile_options(tns_runtime_plain PRIVATE -fno-sanitize=all)
  set_target_properties(tns_runtime_plain PROPERTIES OUTPUT_NAME tns_runtime)
  set_target_properties(tns_runtime PROPERTIES OUTPUT_NAME tns_runtime_sanitized)
  add_dependencies(tns_runtime tns_runtime_plain)
endif()

# The packages for pkg-config and CMake. They find the runtime by their own place, so they serve the build folder too.
list(JOIN libraries " -l" library_flags)
configure_file(${PROJECT_SOURCE_DIR}/cmake/tns-runtime.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/tns-runtime.pc @ONLY)
configure_file(${PROJECT_SOURCE_DIR}/cmake/tns.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/tns.pc @ONLY)
configure_file(${PROJECT_SOURCE_DIR}/cmake/tnsConfig.cmake.in ${PROJECT_BINARY_DIR}/lib/cmake/tns/tnsConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/lib/cmake/tns/tnsConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
