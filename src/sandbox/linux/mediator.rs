//! `partial`: the calls that Landlock does not judge, which the shim makes on the command's behalf.
//!
//! Landlock filters TCP by port and not by address, and lets an owner change any file's mode and
//! times. seccomp hands those calls to a thread of the shim's. It works on its own copy of their
//! arguments, so the command cannot change them after the check.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_int, c_long, seccomp_notif, sock_filter};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::sandbox::{Access, Network};

/// Newer than the `libc` crate, and the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;
/// Where a filter finds the call's number, and the low halves of its first two arguments.
const NUMBER: u32 = 0;
const ARGUMENT: [u32; 2] = [16, 24];

enum Answer {
    Done,
    /// Let the kernel make the call as it is.
    Proceed,
    /// Give the command this descriptor, closed on exec or not.
    Give(OwnedFd, bool),
}

struct Call<'a> {
    process: PathBuf,
    args: [u64; 6],
    writable: &'a [PathBuf],
}

/// From now on this thread's calls are mediated, and so are those of all that it starts.
pub fn start(access: &Access) -> io::Result<()> {
    let writable: Vec<_> = access
        .writable
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let (sender, receiver) = std::sync::mpsc::channel();
    // Started first, so that its own calls go straight to the kernel.
    std::thread::spawn(move || receiver.recv().map(|listener| serve(&listener, &writable)));
    rustix::thread::set_no_new_privs(true)?;
    let mut program = filter(access.network);
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr(),
    };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, which returns a new descriptor.
    let listener = unsafe {
        match libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        ) {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => OwnedFd::from_raw_fd(descriptor as c_int),
        }
    };
    sender.send(listener).map_err(io::Error::other)
}

/// By hand, because `seccompiler` has no action that hands a call over.
fn filter(network: Network) -> Vec<sock_filter> {
    use libc::*;
    let (mediate, pretend) = (SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ERRNO);
    let unsupported = SECCOMP_RET_ERRNO | EOPNOTSUPP as u32;
    let mut plain = vec![
        (
            mediate,
            vec![SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_utimensat],
        ),
        // There is one user here, so only a change of group could work.
        (pretend, vec![SYS_fchown, SYS_fchownat]),
        // An ACL is a mode by another name.
        (
            unsupported,
            vec![
                SYS_setxattr,
                SYS_lsetxattr,
                SYS_fsetxattr,
                SETXATTRAT,
                FILE_SETATTR,
            ],
        ),
        (
            unsupported,
            vec![
                SYS_removexattr,
                SYS_lremovexattr,
                SYS_fremovexattr,
                REMOVEXATTRAT,
            ],
        ),
    ];
    #[cfg(target_arch = "x86_64")]
    plain.extend([
        (mediate, vec![SYS_chmod]),
        (pretend, vec![SYS_chown, SYS_lchown]),
        (unsupported, vec![SYS_utime, SYS_utimes, SYS_futimesat]),
    ]);
    plain.extend((network != Network::Open).then(|| (mediate, vec![SYS_socket, SYS_connect])));
    let by_argument = [
        (mediate, SYS_ioctl, ARGUMENT[1], TIOCGPTPEER as u32),
        (unsupported, SYS_ioctl, ARGUMENT[1], FS_IOC_SETFLAGS as u32),
        // The shim could not read the arguments of a process that is not dumpable.
        (pretend, SYS_prctl, ARGUMENT[0], PR_SET_DUMPABLE as u32),
    ];

    let step = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0);
    let unless = |value, skip| step(BPF_JMP | BPF_JEQ | BPF_K, value, skip);
    let finish = |action| step(BPF_RET | BPF_K, action, 0);
    // The other filter ends a process that uses another architecture's numbers. These are x32's.
    let mut program = vec![
        load(NUMBER),
        step(BPF_JMP | BPF_JGE | BPF_K, 0x4000_0000, 1),
        finish(unsupported),
    ];
    for (action, calls) in plain {
        program.extend(
            calls
                .into_iter()
                .flat_map(|call| [unless(call as u32, 1), finish(action)]),
        );
    }
    for (action, call, argument, value) in by_argument {
        program.extend([
            load(NUMBER),
            unless(call as u32, 3),
            load(argument),
            unless(value, 1),
            finish(action),
        ]);
    }
    program.push(finish(SECCOMP_RET_ALLOW));
    program
}

fn serve(listener: &OwnedFd, writable: &[PathBuf]) {
    let listener = listener.as_raw_fd();
    loop {
        // SAFETY: the kernel wants zeroes, which are a valid value, and writes one such struct.
        let mut request: seccomp_notif = unsafe { std::mem::zeroed() };
        if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) } != 0 {
            continue;
        }
        let call = Call {
            process: format!("/proc/{}", request.pid).into(),
            args: request.data.args,
            writable,
        };
        let mut reply = libc::seccomp_notif_resp {
            id: request.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match call.make(request.data.nr.into()) {
            Ok(Answer::Done) => {}
            Ok(Answer::Proceed) => reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Answer::Give(descriptor, closes_on_exec)) => {
                let gift = libc::seccomp_notif_addfd {
                    id: request.id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: descriptor.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if closes_on_exec {
                        libc::O_CLOEXEC as u32
                    } else {
                        0
                    },
                };
                // SAFETY: the call reads one such struct.
                if unsafe {
                    libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const gift)
                } >= 0
                {
                    continue;
                }
                reply.error = -libc::EMFILE;
            }
            Err(error) => reply.error = -error.raw_os_error().unwrap_or(libc::EPERM),
        }
        // SAFETY: the call reads one such struct. It fails only if the caller has gone.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply) };
    }
}

impl Call<'_> {
    fn make(&self, number: c_long) -> io::Result<Answer> {
        let [first, second, third, fourth, ..] = self.args;
        match number {
            libc::SYS_socket => loopback_socket(first as c_int, second as c_int),
            libc::SYS_connect => self.check_address(second),
            libc::SYS_ioctl => self.open_own_terminal(first as c_int, third as c_int),
            libc::SYS_fchmod => self.set_mode(first, 0, second, 0),
            libc::SYS_fchmodat => self.set_mode(first, second, third, 0),
            FCHMODAT2 => self.set_mode(first, second, third, fourth),
            libc::SYS_utimensat => self.set_times(first, second, third, fourth),
            _ => self.set_mode(libc::AT_FDCWD as u64, first, second, 0),
        }
    }

    /// Shorter where the command's memory ends.
    fn memory(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = File::open(self.process.join("mem"))?.read_at(&mut bytes, address)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// The command could change the address after this, but its socket cannot leave loopback.
    fn check_address(&self, address: u64) -> io::Result<Answer> {
        match self.memory(address, 8)?.get(4..) {
            Some([127, 0, 0, 1]) => Ok(Answer::Proceed),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    /// `/dev/pts` stays closed, because the user's own terminals are there too.
    fn open_own_terminal(&self, master: c_int, flags: c_int) -> io::Result<Answer> {
        let about = fs::read_to_string(self.process.join(format!("fdinfo/{master}")))?;
        let number = about
            .lines()
            .find_map(|line| line.strip_prefix("tty-index:"))
            .ok_or(Errno::NOTTY)?;
        let terminal = rustix::fs::open(
            format!("/dev/pts/{}", number.trim()),
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        Ok(Answer::Give(terminal, flags & libc::O_CLOEXEC != 0))
    }

    /// Opens what the command means, if it may write there, and gives a path that can mean nothing else.
    fn target(&self, folder: u64, name: u64, flags: u64) -> io::Result<(OwnedFd, String)> {
        let bytes = if name == 0 {
            vec![0]
        } else {
            self.memory(name, libc::PATH_MAX as usize)?
        };
        let name = Path::new(OsStr::from_bytes(
            CStr::from_bytes_until_nul(&bytes)
                .map_err(|_| Errno::NAMETOOLONG)?
                .to_bytes(),
        ));
        let base = self.process.join(if folder as c_int == libc::AT_FDCWD {
            "cwd".into()
        } else {
            format!("fd/{}", folder as c_int)
        });
        let mut how = OFlags::PATH | OFlags::CLOEXEC;
        let path = match name.strip_prefix("/proc/self") {
            _ if name.as_os_str().is_empty() => base,
            Ok(own) => self.process.join(own),
            Err(_) => {
                how.set(
                    OFlags::NOFOLLOW,
                    flags as c_int & libc::AT_SYMLINK_NOFOLLOW != 0,
                );
                base.join(name)
            }
        };
        let file = rustix::fs::open(path, how, Mode::empty())?;
        let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
        let real = fs::read_link(&handle)?;
        if self.writable.iter().any(|folder| real.starts_with(folder)) {
            Ok((file, handle))
        } else {
            Err(Errno::PERM.into())
        }
    }

    fn set_mode(&self, folder: u64, name: u64, mode: u64, flags: u64) -> io::Result<Answer> {
        let (_file, handle) = self.target(folder, name, flags)?;
        rustix::fs::chmod(handle, Mode::from_raw_mode(mode as u32 & 0o1777))?;
        Ok(Answer::Done)
    }

    fn set_times(&self, folder: u64, name: u64, times: u64, flags: u64) -> io::Result<Answer> {
        let (_file, handle) = self.target(folder, name, flags)?;
        let words: Vec<_> = match times {
            0 => vec![0, libc::UTIME_NOW, 0, libc::UTIME_NOW],
            address => self
                .memory(address, 32)?
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(i64::from_ne_bytes)
                .collect(),
        };
        let [accessed, accessed_nanos, modified, modified_nanos] = words[..] else {
            return Err(Errno::FAULT.into());
        };
        let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
        let times = Timestamps {
            last_access: time(accessed, accessed_nanos),
            last_modification: time(modified, modified_nanos),
        };
        rustix::fs::utimensat(CWD, handle, &times, AtFlags::empty())?;
        Ok(Answer::Done)
    }
}

/// A TCP socket that is tied to loopback. Only a capability, which the command lacks, could untie it.
fn loopback_socket(family: c_int, kind: c_int) -> io::Result<Answer> {
    if family != libc::AF_INET {
        return Err(Errno::AFNOSUPPORT.into());
    }
    let mut flags = SocketFlags::CLOEXEC;
    flags.set(SocketFlags::NONBLOCK, kind & libc::SOCK_NONBLOCK != 0);
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
    // SAFETY: the name is valid for its length.
    match unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            c"lo".as_ptr().cast(),
            3,
        )
    } {
        0 => Ok(Answer::Give(socket, kind & libc::SOCK_CLOEXEC != 0)),
        _ => Err(io::Error::last_os_error()),
    }
}
