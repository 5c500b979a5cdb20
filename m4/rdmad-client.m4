dnl What client/ needs from configure.
AC_DEFUN([RD_CONFIGURE_CLIENT], [
AC_REQUIRE([AC_PROG_AWK])
AC_CHECK_FUNC([strerrorname_np], [], [AC_MSG_ERROR([glibc 2.32 or later is needed])])
dnl Only an example uses librdmacm.
PKG_CHECK_MODULES([RDMACM], [librdmacm], [have_rdmacm=yes], [have_rdmacm=no])
AM_CONDITIONAL([HAVE_RDMACM], [test "$have_rdmacm" = yes])
AC_SUBST([bashcompletiondir], ['${datadir}/bash-completion/completions'])
AC_SUBST([zshcompletiondir], ['${datadir}/zsh/site-functions'])
AC_CONFIG_FILES([client/lib/librdmad.pc client/verbs/librdmad-verbs.pc])
])
