dnl What tests/ needs from configure. Check is optional: without it the unit suites are left out.
AC_DEFUN([RD_CONFIGURE_TESTS], [
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes],
    [have_check=no
     AC_MSG_WARN([Check was not found, so "make check" leaves out the unit tests])])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
])
