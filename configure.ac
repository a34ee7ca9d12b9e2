AC_PREREQ([2.69])
AC_INIT([commparams], [0.2.1])
AC_CONFIG_SRCDIR([framework/include/commparams.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

: "${CFLAGS=-g -O3}"
AC_PROG_CC
AC_CACHE_CHECK([whether $CC is GCC 16, Clang 22 or later], [cp_cv_compiler],
               [AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#if __GNUC__ < 16 && __clang_major__ < 22
                                                    #error too old
                                                    #endif]])], [cp_cv_compiler=yes], [cp_cv_compiler=no])])
AS_IF([test "$cp_cv_compiler" = no],
      [AC_MSG_ERROR([$CC is too old: commparams is C23, and needs GCC 16 or Clang 22. Name one in CC.])])
dnl Some linkers record a search path in the old way, which LD_LIBRARY_PATH cannot override.
LDFLAGS="-Wl,--enable-new-dtags $LDFLAGS"
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG

dnl On x86, GCC clears and copies structures with string instructions, which take longer to start than a small message
dnl takes to send.
AC_CACHE_CHECK([whether $CC takes -mstringop-strategy], [cp_cv_stringop],
               [cp_saved_CFLAGS=$CFLAGS
                CFLAGS="$CFLAGS -Werror -mstringop-strategy=libcall"
                AC_COMPILE_IFELSE([AC_LANG_SOURCE([int nothing;])], [cp_cv_stringop=yes], [cp_cv_stringop=no])
                CFLAGS=$cp_saved_CFLAGS])
dnl Two counters that are added to as one vector take several times as long to get from one message to the next.
AC_SUBST([TUNING_CFLAGS], [-fno-tree-slp-vectorize])
AS_IF([test "$cp_cv_stringop" = yes], [TUNING_CFLAGS="$TUNING_CFLAGS -mstringop-strategy=libcall"])

AC_CHECK_LIB([ltdl], [lt_dlopenadvise], [AC_SUBST([LTDL_LIBS], [-lltdl])],
             [AC_MSG_ERROR([libltdl is missing (Debian: libltdl-dev)])])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.8])
PKG_CHECK_MODULES([ISAL], [libisal])
PKG_CHECK_MODULES([JANSSON], [jansson])

AC_ARG_WITH([ucx], [AS_HELP_STRING([--with-ucx@<:@=PREFIX@:>@], [build the ucx component (default: if UCX is found)])],
            [], [with_ucx=check])
AS_CASE([$with_ucx],
        [no], [have_ucx=no],
        [yes|check], [PKG_CHECK_MODULES([UCX], [ucx >= 1.13], [have_ucx=yes], [have_ucx=no])],
        [UCX_CFLAGS="-isystem $with_ucx/include"
         UCX_LIBS="-L$with_ucx/lib -Wl,-rpath,$with_ucx/lib -lucp -lucs"
         AS_IF([$PKG_CONFIG --atleast-version=1.13 "$with_ucx/lib/pkgconfig/ucx.pc"], [have_ucx=yes], [have_ucx=no])])
AS_CASE([$with_ucx:$have_ucx], [no:*|check:*|*:yes], [],
        [AC_MSG_ERROR([--with-ucx=$with_ucx: UCX 1.13 or later is missing (Debian: libucx-dev)])])
AM_CONDITIONAL([HAVE_UCX], [test "$have_ucx" = yes])

AC_ARG_WITH([pmix], [AS_HELP_STRING([--with-pmix@<:@=PREFIX@:>@], [build the PMIx module (default: if PMIx is found)])],
            [], [with_pmix=check])
AS_CASE([$with_pmix],
        [no], [have_pmix=no],
        [yes|check], [PKG_CHECK_MODULES([PMIX], [pmix >= 4], [have_pmix=yes], [have_pmix=no])],
        [PMIX_CFLAGS="-I$with_pmix/include"
         have_pmix=no
         for pmix_libdir in "$with_pmix/lib" "$with_pmix/lib64"; do
             AS_IF([test -f "$pmix_libdir/libpmix.so" && test -f "$with_pmix/include/pmix.h"],
                   [have_pmix=yes PMIX_LIBS="-L$pmix_libdir -R$pmix_libdir -lpmix"])
         done])
AS_CASE([$with_pmix:$have_pmix], [no:*|check:*|*:yes], [],
        [AC_MSG_ERROR([--with-pmix=$with_pmix: PMIx 4 or later is missing (Debian: libpmix-dev)])])
# PMIx's headers do not pass the strict warnings.
PMIX_CFLAGS=$(echo " $PMIX_CFLAGS" | sed 's/ -I/ -isystem/g')
AM_CONDITIONAL([HAVE_PMIX], [test "$have_pmix" = yes])

AC_ARG_WITH([ofi], [AS_HELP_STRING([--with-ofi@<:@=PREFIX@:>@], [build the ofi component (default: if libfabric is found)])],
            [], [with_ofi=check])
have_ofi=no
AS_IF([test "$with_ofi" != no], [
    ofi_search_path=$PKG_CONFIG_PATH
    AS_CASE([$with_ofi], [yes|check], [], [
        export PKG_CONFIG_PATH="$with_ofi/lib/pkgconfig:$with_ofi/lib64/pkgconfig"
        AS_IF([test ! -f "$with_ofi/include/rdma/fabric.h"], [AC_MSG_ERROR([there is no libfabric under $with_ofi])])])
    PKG_CHECK_MODULES([OFI], [libfabric >= 1.17], [have_ofi=yes],
        [AS_IF([test "$with_ofi" != check], [AC_MSG_ERROR([libfabric 1.17 or later is missing (Debian: libfabric-dev)])])])
    AS_CASE([$with_ofi], [yes|check], [], [OFI_LIBS="$OFI_LIBS -R$($PKG_CONFIG --variable=libdir libfabric)"])
    PKG_CONFIG_PATH=$ofi_search_path])
AM_CONDITIONAL([HAVE_OFI], [test $have_ofi = yes])

AC_ARG_WITH([openmpi], [AS_HELP_STRING([--with-openmpi], [build the BTL for Open MPI 4.1 (default: if its headers are found)])],
            [], [with_openmpi=check])
have_openmpi=no
AS_CASE([$with_openmpi], [no], [], [yes|check], [
    PKG_CHECK_MODULES([OPENMPI], [ompi-c >= 4.1 ompi-c < 4.2], [
        # The internal headers are optional in an installation, and do not pass the strict warnings.
        OPENMPI_CFLAGS=$(echo " $OPENMPI_CFLAGS -I$($PKG_CONFIG --variable=pkgincludedir ompi-c)" | sed 's/ -I/ -isystem/g')
        user_cppflags=$CPPFLAGS
        CPPFLAGS="$CPPFLAGS $OPENMPI_CFLAGS"
        AC_CHECK_HEADER([opal/mca/btl/btl.h], [have_openmpi=yes], [], [#include <opal_config.h>])
        CPPFLAGS=$user_cppflags], [:])],
    [AC_MSG_ERROR([--with-openmpi takes no folder: name that of ompi-c.pc in PKG_CONFIG_PATH])])
AS_CASE([$with_openmpi:$have_openmpi], [yes:no],
        [AC_MSG_ERROR([--with-openmpi: Open MPI 4.1 with its internal headers is missing (Debian: libopenmpi-dev)])])
AM_CONDITIONAL([HAVE_OPENMPI], [test $have_openmpi = yes])

AC_ARG_ENABLE([brief-check], [AS_HELP_STRING([--enable-brief-check], [have `make check` run only a few quick tests])])
AM_CONDITIONAL([BRIEF_CHECK], [test "$enable_brief_check" = yes])
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])

# expand_folder FOLDER: with the variables in it replaced. configure sets the prefixes only at its end.
expand_folder() (
    test "$prefix" != NONE || prefix=$ac_default_prefix
    test "$exec_prefix" != NONE || exec_prefix=$prefix
    folder=$[]1 before=
    while test "$folder" != "$before"; do
        before=$folder
        eval "folder=\"$folder\""
    done
    realpath -ms "$folder/"
)
# path_between FROM TO
path_between() {
    realpath -ms --relative-to="$(expand_folder "$[]1")" "$(expand_folder "$[]2")"
}

# An installation finds its own parts by relative paths, so that it can be moved. In the system's own folders it needs
# no paths at all. The loader's other folders, such as /usr/local/lib, are searched only after ldconfig has run.
AS_CASE([$(expand_folder "$libdir")], [/lib*|/usr/lib*],
        [PC_PREFIX=$(expand_folder '${prefix}')],
        [PC_PREFIX="\${pcfiledir}/$(path_between "$libdir/pkgconfig" '${prefix}')"
         AC_SUBST([PC_RPATH], [' -Wl,-rpath,${libdir}'])
         AC_SUBST([BIN_RPATH], ["-Wl,-rpath,'\$\$ORIGIN/$(path_between "$bindir" "$libdir")'"])
         AC_SUBST([LIBEXEC_RPATH], ["-Wl,-rpath,'\$\$ORIGIN/$(path_between "$libexecdir/$PACKAGE" "$libdir")'"])])
AC_SUBST([PC_PREFIX])
AC_SUBST([PREFIX_TO_LIBDIR], [$(path_between '${prefix}' "$libdir")])
AC_SUBST([PREFIX_TO_INCLUDEDIR], [$(path_between '${prefix}' "$includedir")])
AC_SUBST([LIBDIR_TO_INCLUDEDIR], [$(path_between "$libdir" "$includedir")])
AC_SUBST([LIBDIR_TO_BINDIR], [$(path_between "$libdir" "$bindir")])

# Automake refuses a link flag in LDADD, the one variable that reaches test programs alone, unless it is substituted.
AC_SUBST([WITHOUT_WRAPPER_SCRIPT], [-no-install])

AC_CONFIG_FILES([Makefile commparams.pc commparams-config.cmake commparams-config-version.cmake])
AC_CONFIG_FILES([run-test:test/harness/run-test.in], [chmod +x run-test])
AC_OUTPUT

AC_MSG_NOTICE([optional parts: ucx $have_ucx, ofi $have_ofi, PMIx $have_pmix, the BTL for Open MPI $have_openmpi])
