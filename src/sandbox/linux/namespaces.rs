//! The `full` level: new user, mount, PID, IPC and network namespaces, and a new root folder that
//! holds only the allowed paths.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{
    self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};
use rustix::process::{self, Gid, Pid, Uid};
use rustix::thread::UnshareFlags;

use crate::sandbox::{Access, Network};

/// Where the new root is built. Any folder will do, because the allowed paths are opened first.
const NEW_ROOT: &str = "/tmp";
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

const NO_SUID_OR_DEVICES: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// The access that a command has to a path. If a path is given several, the last of these wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grant {
    Hidden,
    Readable,
    Writable,
}

/// A path from an [`Access`] that exists.
struct GrantedPath {
    /// As it was given, which may be through a link.
    named: PathBuf,
    real: PathBuf,
    grant: Grant,
}

/// Something to mount in the new root.
struct Mount {
    path: PathBuf,
    is_folder: bool,
    /// A detached copy of what goes there. `None` stands for an empty folder.
    source: Option<OwnedFd>,
}

/// Moves the spawner into user and mount namespaces of its own, where it may mount.
pub fn enter_own_mounts(user: Uid, group: Gid) -> io::Result<()> {
    // SAFETY: the file table is not among what is unshared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
    keep_identity(user, group)
}

/// Makes a process that is new in a user namespace the user and group that it was outside.
fn keep_identity(user: Uid, group: Gid) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
    fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))
}

/// Forks into new user and PID namespaces. Returns the child's ID, or `None` in the child.
///
/// The child is the namespace's first process, so when it exits the kernel kills all the others.
pub fn fork() -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD);
    // SAFETY: with no new stack this is `fork`, and the spawner has one thread.
    match unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child as libc::pid_t)),
    }
}

/// Moves the child of [`fork`] into its other namespaces and its new root, with the user and group
/// that it had outside. Returns the new network's counters, and then the socket for the gateway, as
/// far as `access` has those.
pub fn enter(access: &Access, user: Uid, group: Gid) -> Result<Vec<OwnedFd>> {
    keep_identity(user, group)?;
    let mut namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    if access.network != Network::Open {
        namespaces |= UnshareFlags::NEWNET;
    }
    // SAFETY: the file table is not among what is unshared.
    unsafe { rustix::thread::unshare_unsafe(namespaces) }?;
    build_root(access)?;
    if access.network == Network::Open {
        return Ok(Vec::new());
    }
    raise_loopback()?;
    // A kernel without IPv6 lacks the second.
    let counters = ["/proc/self/net/snmp", "/proc/self/net/snmp6"].map(fs::File::open);
    let mut descriptors: Vec<OwnedFd> = counters.into_iter().flatten().map(Into::into).collect();
    if let Network::Gateway(port) = access.network {
        descriptors.push(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.into());
    }
    Ok(descriptors)
}

/// Names a name server that has no route, so that the kernel counts each lookup as refused. The
/// machine's own may be on loopback, as systemd's and Docker's are.
fn replace_name_server() -> io::Result<()> {
    const SETTINGS: &str = "/etc/resolv.conf";
    const OURS: &str = "/dev/.resolv.conf";
    // An address that is reserved for documentation.
    const TEXT: &str = "nameserver 192.0.2.1\n";
    if Path::new(SETTINGS).exists() {
        fs::write(OURS, TEXT)?;
        let file = clone_tree(Path::new(OURS), true)?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        return Ok(mount::move_mount(file, "", CWD, SETTINGS, flags)?);
    }
    // It is often a link into `/run`, which the new root lacks.
    let target = Path::new("/etc").join(fs::read_link(SETTINGS).unwrap_or(SETTINGS.into()));
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    fs::write(target, TEXT)
}

fn in_new_root(path: impl AsRef<Path>) -> PathBuf {
    Path::new(NEW_ROOT).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

fn build_root(access: &Access) -> Result<()> {
    mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    let granted = granted_paths(access);
    let mounts = open_mounts(&granted)?;
    mount_base_file_systems()?;
    for mount in mounts {
        let path = access.view.inside(&mount.path);
        attach(Mount { path, ..mount })?;
    }
    process::chdir(NEW_ROOT)?;
    process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    process::chdir("/")?;
    // Links are made after the pivot, when none can lead back out to the old root.
    create_links(&granted)?;
    if access.network != Network::Open {
        // Without it a lookup still fails, and may only go uncounted.
        let _ = replace_name_server();
    }
    let read_only = NO_SUID_OR_DEVICES | MountFlags::BIND | MountFlags::RDONLY;
    Ok(mount::mount_remount("/", read_only, "")?)
}

/// Opens everything that the new root will hold, while the old root is still in view.
fn open_mounts(granted: &[GrantedPath]) -> Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    for (path, grant) in mount_points(granted) {
        let is_folder = path.is_dir();
        let source = match grant {
            Grant::Hidden if is_folder => None,
            Grant::Hidden => Some(clone_tree(Path::new("/dev/null"), true)?),
            Grant::Readable | Grant::Writable => {
                let tree = clone_tree(&path, grant == Grant::Readable)
                    .with_context(|| format!("cannot let in {}", path.display()))?;
                Some(tree)
            }
        };
        mounts.push(Mount {
            path,
            is_folder,
            source,
        });
    }
    for path in DEVICES.map(PathBuf::from) {
        if path.exists() {
            let source = Some(clone_tree(&path, true)?);
            mounts.push(Mount {
                path,
                is_folder: false,
                source,
            });
        }
    }
    Ok(mounts)
}

/// Mounts the new root itself, and its own `/proc`, terminals and temporary folders.
fn mount_base_file_systems() -> Result<()> {
    let flags = NO_SUID_OR_DEVICES;
    mount_new("tmpfs", Path::new(NEW_ROOT), flags, c"mode=755")?;
    mount_new(
        "proc",
        &in_new_root("/proc"),
        flags | MountFlags::RDONLY,
        c"",
    )?;
    mount_new(
        "devpts",
        &in_new_root("/dev/pts"),
        MountFlags::NOSUID,
        c"newinstance,ptmxmode=666",
    )?;
    // Some versions of Claude Code write to `/tmp/claude` whatever `TMPDIR` says.
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        mount_new("tmpfs", &in_new_root(folder), flags, c"mode=1777,size=1g")?;
    }
    Ok(())
}

fn mount_new(kind: &str, at: &Path, flags: MountFlags, options: &CStr) -> Result<()> {
    fs::create_dir_all(at)?;
    mount::mount(kind, at, kind, flags, options)
        .with_context(|| format!("cannot mount a new {kind}"))
}

fn attach(mount: Mount) -> Result<()> {
    let target = in_new_root(&mount.path);
    let Some(source) = mount.source else {
        return mount_new("tmpfs", &target, NO_SUID_OR_DEVICES, c"size=1m");
    };
    if mount.is_folder {
        fs::create_dir_all(&target)?;
    } else {
        make_file(&target)?;
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    Ok(mount::move_mount(source, "", CWD, &target, flags)?)
}

/// Recreates the links that allowed paths were named through, and the usual ones in `/dev`.
fn create_links(granted: &[GrantedPath]) -> io::Result<()> {
    for GrantedPath { named, real, grant } in granted {
        if *grant == Grant::Hidden || named == real {
            continue;
        }
        // This fails if the link is already there, because its folder was mounted.
        if fs::create_dir_all(named.parent().unwrap_or(named)).is_ok() {
            let _ = symlink(real, named);
        }
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, name)?;
    }
    Ok(())
}

/// Creates an empty file to mount another file on.
fn make_file(path: &Path) -> io::Result<()> {
    match rustix::fs::mknodat(CWD, path, FileType::RegularFile, Mode::empty(), 0) {
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(_) => {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            fs::write(path, "")
        }
    }
}

/// Returns the paths of `access` that exist: the hidden, then the readable, then the writable.
fn granted_paths(access: &Access) -> Vec<GrantedPath> {
    let lists = [
        (&access.hidden, Grant::Hidden),
        (&access.readable, Grant::Readable),
        (&access.writable, Grant::Writable),
    ];
    let mut granted = Vec::new();
    for (paths, grant) in lists {
        for path in paths {
            if let Ok(real) = path.canonicalize() {
                granted.push(GrantedPath {
                    named: path.clone(),
                    real,
                    grant,
                });
            }
        }
    }
    granted
}

/// Returns the real paths whose access differs from that of the folder around them, in the order
/// to mount them: each folder before what is in it.
fn mount_points(granted: &[GrantedPath]) -> Vec<(PathBuf, Grant)> {
    let mut by_path = BTreeMap::new();
    for path in granted {
        by_path.insert(&path.real, path.grant);
    }
    let mut points: Vec<(PathBuf, Grant)> = Vec::new();
    for (path, grant) in by_path {
        let inherited = match points.iter().rfind(|(outer, _)| path.starts_with(outer)) {
            Some((_, outer_grant)) => *outer_grant,
            None => Grant::Hidden,
        };
        if grant != inherited {
            points.push((path.clone(), grant));
        }
    }
    points
}

/// Returns a detached copy of the mounts at and below `path`.
fn clone_tree(path: &Path, read_only: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, path, flags)?;
    let mut attr_set = libc::MOUNT_ATTR_NOSUID;
    if read_only {
        attr_set |= libc::MOUNT_ATTR_RDONLY;
    }
    let change = libc::mount_attr {
        attr_set,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let whole_tree = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: both pointers are valid for the call, and the size is the struct's.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            whole_tree,
            &raw const change,
            size_of_val(&change),
        )
    };
    if result != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(tree)
}

/// Brings up the loopback interface, which is down in a new network namespace.
fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: zeroes are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[0] = b'l' as _;
    request.ifr_name[1] = b'o' as _;
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this call reads one `ifreq`.
    let result = unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    if result != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn a_mount_is_made_only_where_access_changes_and_outer_folders_come_first() {
        let fixture = Fixture::new(&[
            ("home/work/a", ""),
            ("usr/home/bin/a", ""),
            ("usr/lib/a", ""),
        ]);
        fixture.link("lib", "usr/lib");
        let path = |name: &str| fixture.root.join(name);
        let access = Access {
            hidden: ["home", "usr/home"].map(path).into(),
            readable: ["usr/home/bin", "lib", "usr", "home/work", "absent"]
                .map(path)
                .into(),
            writable: vec![path("home/work")],
            ..Access::default()
        };
        let expected = [
            (path("home/work"), Grant::Writable),
            (path("usr"), Grant::Readable),
            (path("usr/home"), Grant::Hidden),
            (path("usr/home/bin"), Grant::Readable),
        ];
        assert_eq!(mount_points(&granted_paths(&access)), expected);
    }
}
