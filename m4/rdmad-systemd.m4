dnl What systemd/ needs from configure.
AC_DEFUN([RD_CONFIGURE_SYSTEMD], [
])
