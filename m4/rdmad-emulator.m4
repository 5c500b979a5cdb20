dnl What emulator/ needs from configure.
AC_DEFUN([RD_CONFIGURE_EMULATOR], [
])
