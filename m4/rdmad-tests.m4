dnl What tests/ needs from configure.
AC_DEFUN([RD_CONFIGURE_TESTS], [
])
