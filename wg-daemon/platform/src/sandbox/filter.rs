//! The system calls that a running daemon may make.
//!
//! Any other fails with ENOSYS instead of ending the process. The C library takes
//! up new calls from release to release, and falls back to the old ones on that error.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// Allowed with any arguments.
const UNCONDITIONAL: &[c_long] = &[
    // Open descriptors.
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_pread64,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_fcntl,
    libc::SYS_close,
    // Sockets.
    libc::SYS_accept4,
    libc::SYS_bind,
    libc::SYS_connect,
    libc::SYS_getpeername,
    libc::SYS_getsockname,
    libc::SYS_getsockopt,
    libc::SYS_setsockopt,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_shutdown,
    // Waiting, and the time.
    libc::SYS_ppoll,
    libc::SYS_epoll_create1,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
    libc::SYS_eventfd2,
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_timerfd_create,
    libc::SYS_timerfd_settime,
    libc::SYS_restart_syscall,
    // Memory and randomness.
    libc::SYS_brk,
    libc::SYS_madvise,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_getrandom,
    // The start and end of threads.
    libc::SYS_rseq,
    libc::SYS_set_robust_list,
    libc::SYS_sched_getaffinity,
    libc::SYS_sigaltstack,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_exit,
    libc::SYS_exit_group,
    // The control socket's file.
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_unlinkat,
    // Letting go of the caller's directory and terminal.
    libc::SYS_chdir,
    libc::SYS_dup3,
    // The C library takes these for calls that cannot fail.
    libc::SYS_sysinfo,
    libc::SYS_geteuid,
];

/// Older forms of the above, which later architectures never had.
#[cfg(target_arch = "x86_64")]
const LEGACY: &[c_long] = &[
    libc::SYS_poll,
    libc::SYS_epoll_wait,
    libc::SYS_stat,
    libc::SYS_unlink,
    libc::SYS_dup2,
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[c_long] = &[];

pub fn install() -> Result<(), Box<dyn std::error::Error>> {
    Ok(seccompiler::apply_filter_all_threads(&compile()?)?)
}

pub fn compile() -> Result<BpfProgram, BackendError> {
    let unconditional = UNCONDITIONAL.iter().chain(LEGACY);
    let mut rules: BTreeMap<_, _> = unconditional.map(|call| (*call, Vec::new())).collect();
    for (call, conditions) in conditional() {
        let conditions = conditions.into_iter().collect::<Result<_, _>>()?;
        let alternatives = rules.entry(call).or_default();
        alternatives.push(SeccompRule::new(conditions)?);
    }
    let refuse = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture)?.try_into()
}

type Condition = Result<SeccompCondition, BackendError>;

/// Allowed where all the conditions of one entry hold.
fn conditional() -> Vec<(c_long, Vec<Condition>)> {
    use libc::PROT_EXEC;
    let udp = |family| {
        let kind = masked(
            1,
            !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK),
            libc::SOCK_DGRAM,
        );
        (libc::SYS_socket, vec![is(0, family), kind, is(2, 0)])
    };
    let ioctl = |request: libc::Ioctl| (libc::SYS_ioctl, vec![is(1, request as c_int)]);
    vec![
        // Threads, but no process. The flags of clone3 are out of a filter's sight.
        (libc::SYS_clone, vec![has(0, libc::CLONE_THREAD)]),
        (libc::SYS_prctl, vec![is(0, libc::PR_SET_NAME)]),
        // Aborting.
        (
            libc::SYS_tgkill,
            vec![is(0, std::process::id().cast_signed())],
        ),
        (libc::SYS_mmap, vec![lacks(2, PROT_EXEC)]),
        (libc::SYS_mprotect, vec![lacks(2, PROT_EXEC)]),
        udp(libc::AF_INET),
        udp(libc::AF_INET6),
        ioctl(libc::TUNGETIFF),
        ioctl(libc::TUNGETDEVNETNS),
        ioctl(libc::SIOCGIFINDEX as libc::Ioctl),
        ioctl(libc::FIONBIO),
    ]
}

fn is(argument: u8, value: c_int) -> Condition {
    masked(argument, !0, value)
}

fn has(argument: u8, flags: c_int) -> Condition {
    masked(argument, flags, flags)
}

fn lacks(argument: u8, flags: c_int) -> Condition {
    masked(argument, flags, 0)
}

fn masked(argument: u8, mask: c_int, value: c_int) -> Condition {
    let comparison = SeccompCmpOp::MaskedEq(mask.cast_unsigned().into());
    let value = value.cast_unsigned().into();
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
}
