dnl RD_DEFINE_DIR(MACRO, DIR, DESCRIPTION): puts DIR, with the prefixes filled in, into config.h.
AC_DEFUN([RD_DEFINE_DIR], [
rd_dir=$(
    test "$prefix" = NONE && prefix=$ac_default_prefix
    test "$exec_prefix" = NONE && exec_prefix=$prefix
    eval "rd_dir=\"$2\""
    eval "echo \"$rd_dir\""
)
AC_DEFINE_UNQUOTED([$1], ["$rd_dir"], [$3])
])

dnl What emulator/ needs from configure.
AC_DEFUN([RD_CONFIGURE_EMULATOR], [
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
    dnl Both are part of the C library since glibc 2.34.
    AC_CHECK_FUNC([dlsym], [], [SHIM_LIBS="-ldl -lpthread"])
])
AC_SUBST([SHIM_LIBS])
AM_CONDITIONAL([ENABLE_EMULATOR], [test "$enable_emulator" = yes])
])
