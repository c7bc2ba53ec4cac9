//! The seccomp filters that say which calls go to the shim, and which are answered without it.

use libc::{c_long, sock_filter};

use crate::sandbox::Network;

/// Newer than the `libc` crate, and the same on every architecture.
pub const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
/// Where a filter finds the call's number, and the low halves of its first two arguments.
const NUMBER_OFFSET: u32 = 0;
const ARGUMENT_OFFSETS: [u32; 2] = [16, 24];
/// The low half of the last argument of `sendto`, which is the length of its address.
const ADDRESS_LENGTH_OFFSET: u32 = 56;

/// The filter's action that hands a call to the shim.
const MEDIATE: u32 = libc::SECCOMP_RET_USER_NOTIF;
/// The action that skips a call and reports success, as an error number of zero.
const PRETEND: u32 = libc::SECCOMP_RET_ERRNO;
/// The action that fails a call with `EOPNOTSUPP`.
const UNSUPPORTED: u32 = libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32;

/// Returns each action with the calls that get it whatever their arguments.
fn actions_by_call(network: Network) -> Vec<(u32, &'static [c_long])> {
    use libc::*;
    let mut actions: Vec<(u32, &[c_long])> = vec![
        (
            MEDIATE,
            &[SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_utimensat],
        ),
        // There is one user here, so only a change of group could work.
        (PRETEND, &[SYS_fchown, SYS_fchownat]),
        // Extended attributes hold ACLs, which change permissions as a mode does.
        (UNSUPPORTED, &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr]),
        (UNSUPPORTED, &[SETXATTRAT, FILE_SETATTR]),
        (UNSUPPORTED, &[SYS_removexattr, SYS_lremovexattr]),
        (UNSUPPORTED, &[SYS_fremovexattr, REMOVEXATTRAT]),
    ];
    #[cfg(target_arch = "x86_64")]
    {
        actions.push((MEDIATE, &[SYS_chmod]));
        actions.push((PRETEND, &[SYS_chown, SYS_lchown]));
        actions.push((UNSUPPORTED, &[SYS_utime, SYS_utimes, SYS_futimesat]));
    }
    if network != Network::Open {
        actions.push((MEDIATE, &[SYS_socket, SYS_connect, SYS_bind]));
    }
    actions
}

fn instruction(code: u32, k: u32, jf: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    }
}

fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0)
}

fn skip_unless(value: u32, count: u8) -> sock_filter {
    instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, count)
}

fn finish(action: u32) -> sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action, 0)
}

/// Returns the BPF program for a command that works in an overlay.
pub fn instructions_for_renames() -> Vec<sock_filter> {
    let calls = [
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename,
        libc::SYS_renameat,
        libc::SYS_renameat2,
    ];
    let mut program = vec![load(NUMBER_OFFSET)];
    for call in calls {
        program.extend([skip_unless(call as u32, 1), finish(MEDIATE)]);
    }
    program.push(finish(libc::SECCOMP_RET_ALLOW));
    program
}

/// Returns the BPF program for `partial`. It is written by hand because `seccompiler` has no `MEDIATE` action.
pub fn instructions(network: Network) -> Vec<sock_filter> {
    use libc::*;
    // Refuse x32's call numbers. The other filter kills a process that uses any other architecture.
    let mut program = vec![
        load(NUMBER_OFFSET),
        instruction(BPF_JMP | BPF_JGE | BPF_K, 0x4000_0000, 1),
        finish(UNSUPPORTED),
    ];
    for (action, calls) in actions_by_call(network) {
        for call in calls {
            program.extend([skip_unless(*call as u32, 1), finish(action)]);
        }
    }
    let [first, second] = ARGUMENT_OFFSETS;
    let actions_by_argument = [
        (MEDIATE, SYS_ioctl, second, TIOCGPTPEER as u32),
        (UNSUPPORTED, SYS_ioctl, second, FS_IOC_SETFLAGS as u32),
        // The shim could not read the arguments of a process that is not dumpable.
        (PRETEND, SYS_prctl, first, PR_SET_DUMPABLE as u32),
    ];
    for (action, call, argument, value) in actions_by_argument {
        program.extend([
            load(NUMBER_OFFSET),
            skip_unless(call as u32, 3),
            load(argument),
            skip_unless(value, 1),
            finish(action),
        ]);
    }
    if network != Network::Open {
        // `send` is a `sendto` without an address, and need not wait for the shim.
        program.extend([
            load(NUMBER_OFFSET),
            skip_unless(SYS_sendto as u32, 3),
            load(ADDRESS_LENGTH_OFFSET),
            instruction(BPF_JMP | BPF_JGT | BPF_K, 0, 1),
            finish(MEDIATE),
        ]);
    }
    program.push(finish(SECCOMP_RET_ALLOW));
    program
}
