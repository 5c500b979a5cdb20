AC_PREREQ([2.69])
AC_INIT([rdmad], [0.1.0])
AC_CONFIG_SRCDIR([protocol/Makefile.inc.am])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])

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

RD_CONFIGURE_DAEMON
RD_CONFIGURE_CLIENT
RD_CONFIGURE_PYTHON
RD_CONFIGURE_EMULATOR
RD_CONFIGURE_MANUAL
RD_CONFIGURE_SYSTEMD
RD_CONFIGURE_TESTS

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
