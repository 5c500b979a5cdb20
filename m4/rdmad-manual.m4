dnl What man/ needs from configure. It comes after RD_CONFIGURE_PYTHON, which finds PYTHON.
AC_DEFUN([RD_CONFIGURE_MANUAL], [
AC_ARG_ENABLE([manual],
    [AS_HELP_STRING([--disable-manual], [do not make the man pages, which needs Python])],
    [], [enable_manual=yes])
AS_IF([test "$enable_manual" = yes && test "$PYTHON" = false],
    [AC_MSG_ERROR([the man pages need Python 3.9 or later; or use --disable-manual])])
AM_CONDITIONAL([ENABLE_MANUAL], [test "$enable_manual" = yes])
])
