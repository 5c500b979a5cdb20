dnl RD_SYSTEMD_DIR(VARIABLE, DEFAULT, WHAT): a --with-VARIABLE=DIR option.
AC_DEFUN([RD_SYSTEMD_DIR], [
AC_ARG_WITH([$1],
    [AS_HELP_STRING([--with-$1=DIR], [where to install $3 @<:@PREFIX/$2@:>@])])
AS_CASE([$with_$1],
    [""|yes], [with_$1='${prefix}/$2'],
    [no], [AC_MSG_ERROR([--with-$1 needs a folder])])
AC_SUBST([$1], [$with_$1])
])

dnl What systemd/ needs from configure. systemd searches these folders under both /usr and
dnl /usr/local, so the defaults follow the prefix and an install never leaves it.
AC_DEFUN([RD_CONFIGURE_SYSTEMD], [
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
])
