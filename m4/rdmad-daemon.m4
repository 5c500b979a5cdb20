dnl What daemon/ needs from configure.
AC_DEFUN([RD_CONFIGURE_DAEMON], [
    dnl What rdma-core has gained since release 44.
    saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $VERBS_CFLAGS"
    AC_CHECK_MEMBERS([struct ibv_port_attr.active_speed_ex], [], [], [#include <infiniband/verbs.h>])
    AC_CHECK_MEMBERS([struct mlx5dv_context.max_dc_rd_atom, struct mlx5dv_context.reg_c0,
                      struct mlx5dv_context.ooo_recv_wrs_caps, struct mlx5dv_context_attr.fds], [], [],
                     [#include <infiniband/mlx5dv.h>])
    AC_CHECK_DECLS([mlx5dv_var_export], [], [], [#include <infiniband/mlx5dv.h>])
    CPPFLAGS=$saved_CPPFLAGS
])
