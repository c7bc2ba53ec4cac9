//! `full`: new user, mount, PID, IPC and network namespaces, and a root made of what is let in.

use std::collections::BTreeMap;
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

/// Any folder will do to build the new root on, once all that is let in has been opened.
const STAGE: &str = "/tmp";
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

/// At one path, the last of these wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grant {
    Hidden,
    Readable,
    Writable,
}

/// `None` in the child, which is the first process of a new PID namespace: its end is the end of all in it.
pub fn fork() -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD);
    // SAFETY: with no new stack this is `fork`, and the spawner has one thread.
    match unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child as libc::pid_t)),
    }
}

/// For the child of `fork`, which keeps the IDs that it had outside.
pub fn enter(access: &Access, user: Uid, group: Gid) -> Result<Option<TcpListener>> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
    fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))?;
    let mut fresh = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    fresh.set(UnshareFlags::NEWNET, access.network != Network::Open);
    // SAFETY: the file table is not among what is unshared.
    unsafe { rustix::thread::unshare_unsafe(fresh) }?;
    build_root(access)?;
    if access.network != Network::Open {
        raise_loopback()?;
    }
    match access.network {
        Network::Gateway(port) => Ok(Some(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?)),
        Network::Closed | Network::Open => Ok(None),
    }
}

fn staged(path: impl AsRef<Path>) -> PathBuf {
    Path::new(STAGE).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

fn build_root(access: &Access) -> Result<()> {
    mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    let (grants, mut trees) = (grants(access), Vec::new());
    for (path, grant) in mounts(&grants) {
        let tree = match grant {
            Grant::Hidden if path.is_dir() => None,
            Grant::Hidden => Some(clone_tree(Path::new("/dev/null"), true)?),
            _ => Some(
                clone_tree(&path, grant == Grant::Readable)
                    .with_context(|| format!("cannot let in {}", path.display()))?,
            ),
        };
        trees.push((path.is_dir(), path, tree));
    }
    for device in DEVICES
        .map(PathBuf::from)
        .into_iter()
        .filter(|device| device.exists())
    {
        trees.push((false, device.clone(), Some(clone_tree(&device, true)?)));
    }

    let guarded = MountFlags::NOSUID | MountFlags::NODEV;
    let fresh = |kind: &str, at: &Path, flags, options: &std::ffi::CStr| -> Result<()> {
        fs::create_dir_all(at)?;
        mount::mount(kind, at, kind, flags, options)
            .with_context(|| format!("cannot mount a new {kind}"))
    };
    fresh("tmpfs", Path::new(STAGE), guarded, c"mode=755")?;
    fresh("proc", &staged("/proc"), guarded | MountFlags::RDONLY, c"")?;
    fresh(
        "devpts",
        &staged("/dev/pts"),
        MountFlags::NOSUID,
        c"newinstance,ptmxmode=666",
    )?;
    for private in ["/tmp", "/dev/shm"] {
        fresh("tmpfs", &staged(private), guarded, c"mode=1777,size=1g")?;
    }
    for (is_folder, path, tree) in trees {
        let place = staged(path);
        let Some(tree) = tree else {
            fresh("tmpfs", &place, guarded, c"size=1m")?;
            continue;
        };
        if is_folder {
            fs::create_dir_all(&place)
        } else {
            make_file(&place)
        }?;
        mount::move_mount(
            tree,
            "",
            CWD,
            &place,
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
        )?;
    }
    process::chdir(STAGE)?;
    process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    process::chdir("/")?;
    // Only now can no link lead back out. Where a name is there already, it came with its folder.
    for (name, real, _) in grants
        .iter()
        .filter(|(name, real, grant)| *grant != Grant::Hidden && *name != real)
    {
        let _ =
            fs::create_dir_all(name.parent().unwrap_or(name)).and_then(|()| symlink(real, name));
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, name)?;
    }
    Ok(mount::mount_remount(
        "/",
        guarded | MountFlags::BIND | MountFlags::RDONLY,
        "",
    )?)
}

/// To mount a file on.
fn make_file(place: &Path) -> io::Result<()> {
    match rustix::fs::mknodat(CWD, place, FileType::RegularFile, Mode::empty(), 0) {
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(_) => {
            fs::create_dir_all(place.parent().unwrap_or(place)).and_then(|()| fs::write(place, ""))
        }
    }
}

/// Each path that exists, as it was named and as it really is.
fn grants(access: &Access) -> Vec<(&PathBuf, PathBuf, Grant)> {
    let lists = [
        (&access.hidden, Grant::Hidden),
        (&access.readable, Grant::Readable),
        (&access.writable, Grant::Writable),
    ];
    let named = lists
        .into_iter()
        .flat_map(|(paths, grant)| paths.iter().map(move |path| (path, grant)));
    named
        .filter_map(|(name, grant)| Some((name, name.canonicalize().ok()?, grant)))
        .collect()
}

/// The real paths at which access changes, each folder before what is in it.
fn mounts(grants: &[(&PathBuf, PathBuf, Grant)]) -> Vec<(PathBuf, Grant)> {
    let mut mounts: Vec<(PathBuf, Grant)> = Vec::new();
    for (path, grant) in grants
        .iter()
        .map(|(_, real, grant)| (real.clone(), *grant))
        .collect::<BTreeMap<_, _>>()
    {
        let around = mounts
            .iter()
            .rfind(|(outer, _)| path.starts_with(outer))
            .map_or(Grant::Hidden, |(_, grant)| *grant);
        if grant != around {
            mounts.push((path, grant));
        }
    }
    mounts
}

fn clone_tree(path: &Path, read_only: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, path, flags)?;
    let attr_set = libc::MOUNT_ATTR_NOSUID
        | if read_only {
            libc::MOUNT_ATTR_RDONLY
        } else {
            0
        };
    let change = libc::mount_attr {
        attr_set,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let whole_tree = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: both pointers are valid for the call, and the size is the struct's.
    match unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            whole_tree,
            &raw const change,
            size_of_val(&change),
        )
    } {
        0 => Ok(tree),
        _ => Err(io::Error::last_os_error()),
    }
}

fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: zeroes are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this call reads one `ifreq`.
    match unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
