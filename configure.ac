AC_PREREQ([2.69])
AC_INIT([rdmad], [0.1.0])
AC_CONFIG_SRCDIR([protocol/openrpc.json])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux])
AC_CONFIG_HEADERS([config.h])

m4_syscmd([scripts/list-sources])
AC_USE_SYSTEM_EXTENSIONS
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax no-dist-gzip dist-xz -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AM_PROG_AR
LT_INIT([disable-static])
AC_PROG_CC
AC_PROG_SED
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.14.44])
PKG_CHECK_MODULES([MLX5], [libmlx5 >= 1.24.44])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1 libevent_extra >= 2.1])
PKG_CHECK_MODULES([JSON], [json-c >= 0.15])
PKG_CHECK_MODULES([MNL], [libmnl >= 1.0.4])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 246])
PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.68])
AC_DEFINE([GLIB_VERSION_MIN_REQUIRED], [GLIB_VERSION_2_68], [The oldest GLib that is accepted.])
AC_DEFINE([GLIB_VERSION_MAX_ALLOWED], [GLIB_VERSION_2_68], [A call that is newer gets a warning.])

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
        [build with ASan and UBSan, or with ThreadSanitizer])])

RD_CFLAGS="-std=gnu11 -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes"
dnl Field tables reach a struct's members by offset, under other types.
RD_CFLAGS="$RD_CFLAGS -fno-strict-aliasing"
AS_IF([test "$enable_werror" = yes], [RD_CFLAGS="$RD_CFLAGS -Werror"])
AS_CASE([${enable_sanitizers-no}],
    [yes], [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
    [thread], [SANITIZER_FLAGS="-fsanitize=thread"],
    [no], [],
    [AC_MSG_ERROR([--enable-sanitizers takes yes, no or thread])])
AC_SUBST([RD_CFLAGS])
AC_SUBST([SANITIZER_FLAGS])

dnl What daemon/ needs from configure.
dnl What rdma-core has gained since release 44.
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $VERBS_CFLAGS"
AC_CHECK_MEMBERS([struct ibv_port_attr.active_speed_ex], [], [], [#include <infiniband/verbs.h>])
AC_CHECK_MEMBERS([struct mlx5dv_context.max_dc_rd_atom, struct mlx5dv_context.reg_c0,
                  struct mlx5dv_context.ooo_recv_wrs_caps, struct mlx5dv_context_attr.fds], [], [],
                 [#include <infiniband/mlx5dv.h>])
AC_CHECK_DECLS([mlx5dv_var_export], [], [], [#include <infiniband/mlx5dv.h>])
CPPFLAGS=$saved_CPPFLAGS

dnl What client/ needs from configure.
AC_CHECK_FUNC([strerrorname_np], [], [AC_MSG_ERROR([glibc 2.32 or later is needed])])
dnl Only an example uses librdmacm.
PKG_CHECK_MODULES([RDMACM], [librdmacm], [have_rdmacm=yes], [have_rdmacm=no])
AM_CONDITIONAL([HAVE_RDMACM], [test "$have_rdmacm" = yes])
AC_SUBST([bashcompletiondir], ['${datadir}/bash-completion/completions'])
AC_SUBST([zshcompletiondir], ['${datadir}/zsh/site-functions'])
AC_CONFIG_FILES([client/lib/librdmad.pc client/verbs/librdmad-verbs.pc])

dnl Where the Python package goes. Automake's own guess is a folder that Debian's Python never reads.
AC_ARG_WITH([pythondir],
    [AS_HELP_STRING([--with-pythondir=DIR],
        [where to install the Python package; by default where PYTHON looks under the prefix])],
    [pythondir=$withval], [pythondir=])
AC_ARG_VAR([PYTHON], [the Python 3 to install the package for])
AS_IF([test "$prefix" = NONE], [python_prefix=$ac_default_prefix], [python_prefix=$prefix])
AC_PATH_PROG([PYTHON], [python3], [false], [$python_prefix/bin:/usr/bin:$PATH])

AC_MSG_CHECKING([where to install the Python package])
AS_IF([test -z "$pythondir"], [pythondir='${prefix}'/$("$PYTHON" -c '
import os, site, sys
prefix = sys.argv.pop() or "/"
folders = (os.path.relpath(folder, prefix) for folder in site.getsitepackages())
print(next((folder for folder in folders if folder.startswith("lib/")),
           "lib/python{}.{}/site-packages".format(*sys.version_info)))
' "$python_prefix" || echo lib/python3/dist-packages)])
AC_MSG_RESULT([$pythondir])
AC_SUBST([pythondir])

dnl RD_DEFINE_DIR(MACRO, DIR, DESCRIPTION): puts DIR, with the prefixes filled in, into config.h.
m4_define([RD_DEFINE_DIR], [
rd_dir=$(
    test "$prefix" = NONE && prefix=$ac_default_prefix
    test "$exec_prefix" = NONE && exec_prefix=$prefix
    eval "rd_dir=\"$2\""
    eval "echo \"$rd_dir\""
)
AC_DEFINE_UNQUOTED([$1], ["$rd_dir"], [$3])
])

dnl What client/preload/ needs from configure. The emulator's shim uses SHIM_LIBS too.
RD_DEFINE_DIR([RUN_BINDIR], [$bindir], [Where rdmactl is installed.])
RD_DEFINE_DIR([RUN_LIBDIR], [$libdir/$PACKAGE], [Where the library of "rdmactl run" is installed.])
dnl Both are part of the C library since glibc 2.34.
AC_CHECK_FUNC([dlsym], [], [SHIM_LIBS="-ldl -lpthread"])
AC_SUBST([SHIM_LIBS])
AC_MSG_CHECKING([the symbol version of mmap])
MMAP_VERSION=$($OBJDUMP -T "$($CC -print-file-name=libc.so.6)" |
    $SED -n 's/.* \(GLIBC_@<:@0-9.@:>@*\)  *mmap$/\1/p')
AS_IF([test -z "$MMAP_VERSION"], [AC_MSG_ERROR([objdump finds no mmap in libc.so.6])])
AC_MSG_RESULT([$MMAP_VERSION])
AC_SUBST([MMAP_VERSION])
AC_DEFINE_UNQUOTED([MMAP_VERSION], ["$MMAP_VERSION"], [The symbol version of the C library's mmap.])
AC_CONFIG_FILES([client/preload/entry/rdmad-run.map])

dnl What emulator/ needs from configure.
AC_ARG_ENABLE([emulator],
    [AS_HELP_STRING([--disable-emulator], [do not build rdmad-emu, the emulated ConnectX])],
    [], [enable_emulator=yes])
AS_IF([test "$enable_emulator" = yes], [
    AC_CHECK_DECL([MLX5_IB_METHOD_QUERY_PORT], [],
        [AC_MSG_ERROR([rdmad-emu needs the headers of Linux 5.14 or later; or use --disable-emulator])],
        [[#include <rdma/mlx5_user_ioctl_cmds.h>]])
    PKG_CHECK_MODULES([TRANSFORM], [libcrypto libisal], [],
        [AC_MSG_ERROR([rdmad-emu needs OpenSSL's libcrypto and ISA-L; or use --disable-emulator])])
    RD_DEFINE_DIR([EMULATOR_BINDIR], [$bindir], [Where rdmad-emu is installed.])
    RD_DEFINE_DIR([EMULATOR_SHIMDIR], [$libdir/$PACKAGE], [Where its shim is installed.])
])
AM_CONDITIONAL([ENABLE_EMULATOR], [test "$enable_emulator" = yes])

dnl What docs/man/ needs from configure.
AC_CHECK_PROG([have_jq], [jq], [yes], [no])
AS_IF([test "$have_jq" = no], [AC_MSG_ERROR([jq is needed to build the schema into rdmactl])])

AC_ARG_ENABLE([manual],
    [AS_HELP_STRING([--disable-manual], [do not make the man pages, which needs Python and lowdown])],
    [], [enable_manual=yes])
AS_IF([test "$enable_manual" = yes && test "$PYTHON" = false],
    [AC_MSG_ERROR([the man pages need Python 3.9 or later; or use --disable-manual])])
AC_CHECK_PROG([have_lowdown], [lowdown], [yes], [no])
AS_IF([test "$enable_manual" = yes && test "$have_lowdown" = no],
    [AC_MSG_ERROR([the man pages need lowdown; or use --disable-manual])])
AM_CONDITIONAL([ENABLE_MANUAL], [test "$enable_manual" = yes])

dnl RD_SYSTEMD_DIR(VARIABLE, DEFAULT, WHAT): a --with-VARIABLE=DIR option.
m4_define([RD_SYSTEMD_DIR], [
AC_ARG_WITH([$1],
    [AS_HELP_STRING([--with-$1=DIR], [where to install $3 @<:@PREFIX/$2@:>@])])
AS_CASE([$with_$1],
    [""|yes], [with_$1='${prefix}/$2'],
    [no], [AC_MSG_ERROR([--with-$1 needs a folder])])
AC_SUBST([$1], [$with_$1])
])

dnl What systemd/ needs from configure. systemd searches these folders under both /usr and
dnl /usr/local, so the defaults follow the prefix and an install never leaves it.
RD_SYSTEMD_DIR([systemdsystemunitdir], [lib/systemd/system], [systemd units])
RD_SYSTEMD_DIR([sysusersdir], [lib/sysusers.d], [the sysusers.d file])
RD_SYSTEMD_DIR([tmpfilesdir], [lib/tmpfiles.d], [the tmpfiles.d file])

AC_ARG_ENABLE([preserve-fd-store],
    [AS_HELP_STRING([--enable-preserve-fd-store],
        [have systemd keep regions over a stop @<:@if libsystemd is 254 or later@:>@])],
    [],
    [PKG_CHECK_EXISTS([libsystemd >= 254],
        [enable_preserve_fd_store=yes], [enable_preserve_fd_store=no])])
AC_SUBST([preserve_fd_store], [$enable_preserve_fd_store])

dnl What tests/ needs from configure. Check is optional: without it the unit suites are left out.
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes],
    [have_check=no
     AC_MSG_WARN([Check was not found, so "make check" leaves out the unit tests])])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
