// System call filters, and the loss of privileges.

#define _GNU_SOURCE

#include "hardship.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MUST(call) ((call) == 0 ? (void)0 : err(1, "%s", #call))
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)

enum { NOBODY = 65534, WRITING = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC };

// Gives a system call the `verdict` if that argument has any of the `flags`, or always if they are
// 0.
static void filter(unsigned call, unsigned argument, unsigned flags, unsigned verdict) {
    unsigned low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
    struct sock_filter steps[] = {
        LOAD(offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        LOAD(offsetof(struct seccomp_data, args) + 8 * argument + low_half),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, flags != 0),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
}

void forbid_writing_files(void) {
    const unsigned makers[] = {
        SYS_openat2, SYS_mkdirat, SYS_mknodat, SYS_linkat, SYS_symlinkat, SYS_bind,
#ifdef SYS_open
        SYS_creat,   SYS_mkdir,   SYS_mknod,   SYS_link,   SYS_symlink,
#endif
    };
    for (size_t i = 0; i < sizeof makers / sizeof *makers; i++)
        filter(makers[i], 0, 0, SECCOMP_RET_KILL_PROCESS);
    filter(SYS_openat, 2, WRITING, SECCOMP_RET_KILL_PROCESS);
#ifdef SYS_open
    filter(SYS_open, 1, WRITING, SECCOMP_RET_KILL_PROCESS);
#endif
}

void deny_pidfds(void) {
    const unsigned calls[] = {SYS_pidfd_open, SYS_pidfd_send_signal, SYS_pidfd_getfd, SYS_clone3};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        filter(calls[i], 0, 0, SECCOMP_RET_ERRNO | ENOSYS);
}

void drop_privileges(void) {
    if (geteuid() == 0) {
        MUST(setgroups(0, NULL));
        MUST(setgid(NOBODY));
        MUST(setuid(NOBODY));
    }
}

void drop_privileges_but_for_files(void) {
    if (geteuid() == 0) {
        MUST(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0));
        drop_privileges();
        unsigned kept = 1u << CAP_DAC_OVERRIDE;
        struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
        struct __user_cap_data_struct sets[2] = {{kept, kept, kept}};
        MUST(syscall(SYS_capset, &header, sets));
        MUST(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0));
    }
}
