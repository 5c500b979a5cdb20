dnl Where the Python package goes. Automake's own guess is a folder that Debian's Python never reads.
AC_DEFUN([RD_CONFIGURE_PYTHON], [
AC_ARG_WITH([pythondir],
    [AS_HELP_STRING([--with-pythondir=DIR],
        [where to install the Python package; by default where PYTHON looks under the prefix])],
    [pythondir=$withval], [pythondir=])
AC_ARG_VAR([PYTHON], [the Python 3 to install the package for])
AS_IF([test "$prefix" = NONE], [python_prefix=$ac_default_prefix], [python_prefix=$prefix])
AC_PATH_PROG([PYTHON], [python3], [false], [$python_prefix/bin:/usr/bin:$PATH])

AC_MSG_CHECKING([where to install the Python package])
AS_IF([test -z "$pythondir"], [pythondir='${prefix}'/$("$PYTHON" -c '
import os, site, sys
prefix = sys.argv.pop() or "/"
folders = (os.path.relpath(folder, prefix) for folder in site.getsitepackages())
print(next((folder for folder in folders if folder.startswith("lib/")),
           "lib/python{}.{}/site-packages".format(*sys.version_info)))
' "$python_prefix" || echo lib/python3/dist-packages)])
AC_MSG_RESULT([$pythondir])
AC_SUBST([pythondir])
])
