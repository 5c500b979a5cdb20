dnl What daemon/ needs from configure.
AC_DEFUN([RD_CONFIGURE_DAEMON], [
])
