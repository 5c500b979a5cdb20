dnl What client/ needs from configure.
AC_DEFUN([RD_CONFIGURE_CLIENT], [
])
