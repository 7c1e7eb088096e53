//! The seccomp filters, which close the ways out that are not files.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen,
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use super::{Error, failed};

const FORBIDDEN: &[c_long] = &[
    // Other processes' memory and descriptors.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_perf_event_open,
    // What all processes of an account share: keyrings, and System V and POSIX IPC.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    // Access control lists, which Landlock does not cover.
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    // Leaving the process group, by which the gateway ends it.
    libc::SYS_setsid,
    libc::SYS_setpgid,
    // Parts of the kernel that no server needs and many exploits do.
    libc::SYS_bpf,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_userfaultfd,
];

/// A filter cannot see what these are asked to do. Programs fall back on older calls if they seem absent.
const OPAQUE: &[c_long] =
    &[libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

/// Their first argument is a process, and 0 is the caller.
const ONLY_ON_ITSELF: &[c_long] = &[
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

/// Each with the position of its mode.
const CHMODS: &[(c_long, u8)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
];
const FCHMODAT2: c_long = 452;

/// `setxattrat`. Calls from here on have not been vetted, and x32's aliases of all calls lie beyond it.
const FIRST_UNVETTED: u32 = 463;

/// A call is refused if all conditions of any one of its rules hold, or if it has no rules.
type Refusals = BTreeMap<c_long, Vec<Vec<(u8, SeccompCmpOp, c_int)>>>;

pub(super) fn restrict(network: bool) -> Result<(), Error> {
    let absent = OPAQUE.iter().map(|&call| (call, Vec::new())).collect();
    let filters = [compile(refusals(network), libc::EPERM), compile(absent, libc::ENOSYS), Ok(unvetted())];
    for filter in filters {
        let filter = filter.map_err(failed("build the seccomp filter"))?;
        seccompiler::apply_filter(&filter).map_err(failed("apply the seccomp filter"))?;
    }
    Ok(())
}

fn refusals(network: bool) -> Refusals {
    let has = |position, bit: c_int| vec![(position, MaskedEq(bit.unsigned_abs().into()), bit)];
    let mut refusals: Refusals = FORBIDDEN.iter().map(|&call| (call, Vec::new())).collect();
    refusals.extend(ONLY_ON_ITSELF.iter().map(|&call| (call, vec![vec![(0, Ne, 0)]])));
    // Their first argument says whether the second is a process, a group or a whole account.
    for (call, one_process) in [(libc::SYS_setpriority, 0), (libc::SYS_ioprio_set, 1)] {
        refusals.insert(call, vec![vec![(0, Ne, one_process)], vec![(1, Ne, 0)]]);
    }
    refusals.insert(libc::SYS_clone, vec![has(0, libc::CLONE_NEWUSER)]);

    // Landlock does not cover modes either, and installers must set some. These would let other accounts in.
    let opening = [libc::S_ISUID, libc::S_ISGID, libc::S_IWOTH].map(u32::cast_signed);
    refusals.extend(CHMODS.iter().map(|&(call, mode)| (call, opening.map(|bit| has(mode, bit)).into())));

    // Never a Unix socket: the session bus and container engines run anything for whoever connects.
    // Name resolution asks netlink which addresses the host has.
    let internet = vec![
        vec![(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6), (0, Ne, libc::AF_NETLINK)],
        vec![(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)],
    ];
    refusals.insert(libc::SYS_socket, if network { internet } else { Vec::new() });
    // A pair of datagram sockets could still send to any address.
    let unconnected = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| vec![(1, MaskedEq(0xf), kind)]);
    refusals.insert(libc::SYS_socketpair, [&unconnected[..], &[vec![(0, Ne, libc::AF_UNIX)]]].concat());
    refusals
}

/// The result also kills a process that makes a call of another architecture.
fn compile(refusals: Refusals, errno: c_int) -> Result<BpfProgram, BackendError> {
    let condition = |(position, comparison, value): (u8, SeccompCmpOp, c_int)| {
        SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, value.unsigned_abs().into())
    };
    let rule = |conditions: Vec<_>| {
        SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?)
    };
    let mut rules = BTreeMap::new();
    for (call, alternatives) in refusals {
        rules.insert(call, alternatives.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let refuse = SeccompAction::Errno(errno.unsigned_abs());
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Written out, because the compiler cannot compare a call's number with a bound.
fn unvetted() -> BpfProgram {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, FIRST_UNVETTED, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.unsigned_abs(), 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}
