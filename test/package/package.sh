#!/bin/bash
# What a user or a packager does with the sources, done by an ordinary user on a copy of the tracked files.
# `./dev package` runs this. The first case makes the tarball, and the second the build that the next few use.
#
# usage: package.sh FOLDER_OF_ARM64_LIBRARIES
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

if [[ -z ${PACKAGE_SCRATCH:-} ]]; then
    set -e -o pipefail
    declare -a as_user=()
    scratch=$(mktemp -d)
    trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
    mkdir "$scratch"/{home,origin,tmp}
    git -C "$TEST_SOURCE_DIR" ls-files -z | tar -C "$TEST_SOURCE_DIR" --null -cT - | tar -C "$scratch/origin" -x
    [[ ! -d $1 ]] || cp -a "$1" "$scratch/arm64"
    if ((EUID == 0)); then
        chown -hR 65534:65534 "$scratch"
        as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    fi
    tools=$(dirname "$(command -v cc)"):$(dirname "$(command -v cmake)"):/usr/bin:/bin
    "${as_user[@]}" env --ignore-environment -C "$scratch" PATH="$tools" LC_ALL=C HOME="$scratch/home" \
        TMPDIR="$scratch/tmp" MAKEFLAGS="${MAKEFLAGS:-}" CFLAGS=-O0 PACKAGE_SCRATCH="$scratch" \
        TEST_SOURCE_DIR="$scratch/origin" bash origin/test/package/package.sh
    exit
fi

# The tests that the cases start must not inherit the choice among these.
export -n TEST_CASE
declare -r clone=$HOME/clone unpacked=$HOME/unpacked moved=$HOME/elsewhere/moved sysroot=$PACKAGE_SCRATCH/arm64

# unpack FOLDER
unpack() {
    mkdir "$1"
    tar -C "$1" --strip-components=1 -xf "$clone"/commparams-*.tar.gz
}

# check_hello LAUNCHER PROGRAM...
check_hello() {
    run "$1" -n 2 "${@:2}"
    check_status 0
    check_equal "$(sort <<<"$stdout")" $'rank 0 got "hello" from rank 1\nrank 1 got "hello" from rank 0'
    check_equal "$stderr" ''
}

# check_usable PREFIX LIBDIR: by its own tools, and by programs that are built with pkg-config and with CMake.
check_usable() {
    local -r hello=$1/share/doc/commparams/examples/hello.c
    local -a flags
    check_hello "$1/bin/commparams_run" "$1/libexec/commparams/hello"
    check_contains "$("$1/bin/commparams_info" --components)" "$2/commparams/commparams_shm.so"

    read -ra flags < <(PKG_CONFIG_PATH=$2/pkgconfig pkg-config --cflags --libs commparams)
    cc "$hello" "${flags[@]}" -o hello
    check_hello "$1/bin/commparams_run" ./hello

    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 4.4)
project(hello C)
find_package(commparams \${wanted} REQUIRED)
find_package(commparams REQUIRED)
add_executable(hello "$hello")
target_link_libraries(hello commparams::commparams)
add_custom_target(greet commparams::run -n 2 \$<TARGET_FILE:hello>)
END
    cmake -B made -DCMAKE_PREFIX_PATH="$1" -Dwanted=0.1
    check_contains "$(cmake --build made --target greet)" 'rank 1 got "hello" from rank 0'
    run cmake -B made -Dwanted=0.999
    check_contains "$stderr" 'considered but not accepted'
}

# files_in FOLDER
files_in() {
    find "$1" ! -type d -printf '%P\n' | sort
}

distcheck_passes_in_a_clone() {
    check test "$EUID" != 0
    git -C "$TEST_SOURCE_DIR" init --quiet --initial-branch=main
    git -C "$TEST_SOURCE_DIR" add --all --force
    git -C "$TEST_SOURCE_DIR" -c user.name=test -c user.email=test@localhost commit --quiet --message=test
    git clone --quiet "file://$TEST_SOURCE_DIR" "$clone"
    cd "$clone"
    ./autogen.sh
    ./configure --prefix="$HOME/from-clone" --libdir="$HOME/from-clone/lib/$(cc -print-multiarch)"
    make distcheck | tee "$HOME/distcheck.out"
    check grep -qE '^# PASS: +[1-9]' "$HOME/distcheck.out"
}

clone_installs_and_can_be_moved() {
    make -C "$clone" install
    mv "$HOME/from-clone" prefix
    make -C "$clone" clean
    check_usable "$PWD/prefix" "$PWD/prefix/lib/$(cc -print-multiarch)"
}

# The tools that only a maintainer needs would fail here.
tarball_builds_with_clang_without_warnings() {
    local tool
    mkdir tools
    for tool in {aclocal,automake}{,-1.16,-1.17} autoconf groff jq m4 perl python3; do ln -s /bin/false "tools/$tool"; done
    PATH=$PWD/tools:$PATH
    unpack "$unpacked"
    mkdir "$unpacked/build"
    cd "$unpacked/build"
    ../configure --prefix="$HOME/from-tarball" CC=clang-22
    make CFLAGS='-O0 -Werror' install install-conformance
}

destdir_gets_the_same_files_and_uninstall_leaves_none() {
    make -C "$unpacked/build" install install-conformance DESTDIR="$PWD/root"
    check diff <(files_in root) <(files_in "$HOME/from-tarball" | sed "s|^|${HOME#/}/from-tarball/|")
    check_equal "$(grep -rlF "$PWD/root" root || true)" ''
    make -C "$unpacked/build" uninstall DESTDIR="$PWD/root"
    check_equal "$(files_in root)" ''
}

installation_works_when_moved_and_without_its_sources() {
    mkdir "${moved%/*}"
    mv "$HOME/from-tarball" "$moved"
    rm -rf "$unpacked"
    check_usable "$moved" "$moved/lib"
    TEST_CASE=backlog run "$moved/libexec/commparams/conformance/run" shm
    check_status 0
    check_contains "$stdout" 'ok 1 '
}

# The conformance programs get the library's folder from the script that runs them.
installed_files_find_the_moved_library_and_never_the_build_folder() {
    local file paths
    local -i users=0
    while read -r file; do
        paths=$(readelf --dynamic "$file" 2>/dev/null) || continue
        check_lacks "$paths" "$unpacked"
        [[ $paths == *'Shared library: [libcommparams.'* && $file != */conformance/* ]] || continue
        check_matches "$(ldd "$file")" "libcommparams.so.0 => $moved/"
        users+=1
    done < <(find "$moved" -type f)
    check test "$users" -ge 6
    check_equal "$(grep -rlIF "$unpacked" "$moved" || true)" ''
}

# As a distribution would build it, so with no search path in any file.
tarball_cross_compiles_for_aarch64() {
    local -r libraries=$sysroot/usr/lib/aarch64-linux-gnu
    local file
    [[ -d $sysroot ]] || skip 'there are no arm64 libraries'
    unpack source
    mkdir build
    env -C build PKG_CONFIG_SYSROOT_DIR="$sysroot" PKG_CONFIG_LIBDIR="$libraries/pkgconfig" ../source/configure \
        --build="$(source/build-aux/config.guess)" --host=aarch64-linux-gnu --prefix=/usr --with-{ucx,ofi,pmix} \
        CC="clang-22 --target=aarch64-linux-gnu --sysroot=$sysroot"
    make -C build CFLAGS='-O0 -Werror' install DESTDIR="$PWD/root"
    for file in root/usr/{bin/*,lib/*.so,lib/commparams/{.,backends,bootstrap}/*.so}; do
        check_contains "$(readelf --file-header "$file")" AArch64
    done
    check_lacks "$(readelf --dynamic root/usr/bin/*)" 'PATH)'
    check_lacks "$(<root/usr/lib/pkgconfig/commparams.pc)" rpath
    check grep -qF 'keep\-going' root/usr/share/man/man1/commparams_run.1
    check_hello "$moved/bin/commparams_run" qemu-aarch64 -L "$sysroot" -E LD_LIBRARY_PATH="$PWD/root/usr/lib" \
        root/usr/libexec/commparams/hello
}

tap_case distcheck_passes_in_a_clone
tap_case tarball_builds_with_clang_without_warnings
tap_case destdir_gets_the_same_files_and_uninstall_leaves_none
tap_case installation_works_when_moved_and_without_its_sources
tap_case installed_files_find_the_moved_library_and_never_the_build_folder
tap_case clone_installs_and_can_be_moved
tap_case tarball_cross_compiles_for_aarch64
tap_done
