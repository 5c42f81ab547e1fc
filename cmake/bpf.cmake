find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

# Version 3 of the instruction set has the atomics, and is the last that Linux 6.1 runs.
set(BPF_FLAGS -target bpf -mcpu=v3 -std=gnu17 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter
    -Wno-missing-field-initializers -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
    -I${PROJECT_SOURCE_DIR}/bpf -I${PROJECT_SOURCE_DIR}/include -isystem /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
string(JOIN "\n" flag_lines ${BPF_FLAGS})
file(WRITE ${PROJECT_BINARY_DIR}/bpf-flags/compile_flags.txt "${flag_lines}\n")

# Makes a target `<name>_skeleton` that provides <name>.skel.h, with the program embedded.
function(add_bpf_skeleton name source)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}_skeleton)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/${name}.skel.h
    COMMAND ${BPF_CLANG} ${BPF_FLAGS} -MD -MF ${folder}/${name}.d -MT ${folder}/${name}.skel.h
            -c ${source} -o ${folder}/unlinked.o
    COMMAND ${BPFTOOL} gen object ${folder}/${name}.o ${folder}/unlinked.o
    COMMAND ${BPFTOOL} gen skeleton ${folder}/${name}.o name ${name}_bpf > ${folder}/${name}.skel.h
    DEPENDS ${source}
    DEPFILE ${folder}/${name}.d)
  add_library(${name}_skeleton INTERFACE ${folder}/${name}.skel.h)
  target_include_directories(${name}_skeleton SYSTEM INTERFACE ${folder})
  target_link_libraries(${name}_skeleton INTERFACE PkgConfig::libbpf)
endfunction()
