//! The system calls that would lead round the namespaces or round Landlock.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::sandbox::Network;

const SOCKET_KIND_MASK: u64 = 0xf;
/// On x86-64, calls of the x32 ABI have this bit and pass the check of the architecture.
const X32: i64 = 0x4000_0000;
/// x32 has its own numbers for `ioctl`, `sendmsg` and `sendmmsg`.
const X32_OWN: [i64; 3] = [514, 518, 538];

/// A call with no rules is always refused; else when any rule fits.
type Refusals = BTreeMap<i64, Vec<SeccompRule>>;

fn rule(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule> {
    let conditions = conditions.iter().map(|(argument, test, value)| {
        SeccompCondition::new(
            *argument,
            SeccompCmpArgLen::Dword,
            test.clone(),
            u64::from(value.cast_unsigned()),
        )
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}

fn always(calls: &[libc::c_long]) -> impl Iterator<Item = (i64, Vec<SeccompRule>)> {
    calls.iter().map(|call| (*call, Vec::new()))
}

pub fn for_both_levels() -> Result<BpfProgram> {
    // The user's keyrings and a virtual machine's sockets are outside every namespace, and io_uring is outside seccomp.
    let mut refused: Refusals = always(&[
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_io_uring_setup,
    ])
    .collect();
    refused.insert(
        libc::SYS_socket,
        vec![rule(&[(0, SeccompCmpOp::Eq, libc::AF_VSOCK)])?],
    );
    compile(refused)
}

pub fn for_partial(network: Network) -> Result<BpfProgram> {
    let mut refused = Refusals::new();
    refuse_shared_things(&mut refused)?;
    refuse_other_sockets(&mut refused, network)?;
    compile(refused)
}

fn compile(mut refused: Refusals) -> Result<BpfProgram> {
    if cfg!(target_arch = "x86_64") {
        let x32: Vec<_> = refused
            .keys()
            .chain(&X32_OWN)
            .map(|call| call | X32)
            .collect();
        refused.extend(always(&x32));
    }
    let denial = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    Ok(SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        denial,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()?)
}

/// What `partial` shares with the user's other processes, and Landlock does not see.
fn refuse_shared_things(refused: &mut Refusals) -> Result<()> {
    use libc::*;
    refused.extend(always(&[
        SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    ]));
    refused.extend(always(&[
        SYS_semget,
        SYS_semop,
        SYS_semtimedop,
        SYS_semctl,
        SYS_mq_open,
        SYS_mq_unlink,
    ]));
    let typing = [TIOCSTI, TIOCLINUX].map(|request| rule(&[(1, SeccompCmpOp::Eq, request as i32)]));
    refused.insert(SYS_ioctl, typing.into_iter().collect::<Result<_>>()?);
    // Before Landlock ABI 6 nothing else keeps a command from killing the shim, and so outliving it.
    let shim = rustix::process::getpid().as_raw_pid();
    for call in [
        SYS_kill,
        SYS_tkill,
        SYS_tgkill,
        SYS_rt_sigqueueinfo,
        SYS_rt_tgsigqueueinfo,
        SYS_pidfd_open,
    ] {
        let targets = [shim, -shim, -1].map(|target| rule(&[(0, SeccompCmpOp::Eq, target)]));
        refused.insert(call, targets.into_iter().collect::<Result<_>>()?);
    }
    refused.insert(
        SYS_prlimit64,
        vec![rule(&[(0, SeccompCmpOp::Ne, 0), (2, SeccompCmpOp::Ne, 0)])?],
    );
    Ok(())
}

/// Landlock knows only plain TCP's `connect` and `bind`.
fn refuse_other_sockets(refused: &mut Refusals, network: Network) -> Result<()> {
    use SeccompCmpOp::{MaskedEq, Ne};
    let kind = |kind| rule(&[(1, MaskedEq(SOCKET_KIND_MASK), kind)]);
    // A datagram pair can still send to any socket on disk.
    refused.insert(
        libc::SYS_socketpair,
        vec![kind(libc::SOCK_DGRAM)?, kind(libc::SOCK_RAW)?],
    );
    let mut sockets = vec![rule(&[(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)])?];
    if network != Network::Open {
        for other in (0..=SOCKET_KIND_MASK as i32).filter(|other| *other != libc::SOCK_STREAM) {
            sockets.push(kind(other)?);
        }
        sockets.push(rule(&[(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
        // These bind or connect without saying so.
        refused.insert(libc::SYS_listen, Vec::new());
        for (call, flags) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            refused.insert(
                call,
                vec![rule(&[(
                    flags,
                    MaskedEq(libc::MSG_FASTOPEN as u64),
                    libc::MSG_FASTOPEN,
                )])?],
            );
        }
    }
    refused.insert(libc::SYS_socket, sockets);
    Ok(())
}
