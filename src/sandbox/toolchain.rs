//! The programs that a confined command may use: the system's, and those on the user's PATH.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /System /Library/Developer \
    /Library/Frameworks /opt/homebrew";
/// The parts of `/etc` and `/sys` that programs need. The rest can hold keys.
const SETTINGS: &str = "/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/passwd /etc/group \
    /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/services /etc/protocols /etc/localtime /etc/os-release \
    /etc/mime.types /etc/terminfo /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs \
    /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies /sys/devices/system/cpu /sys/fs/cgroup";
/// What programs in a `bin` folder need from beside it.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "Cellar", "pyvenv.cfg"];

#[derive(Debug, Clone, Default)]
pub struct Toolchain {
    pub path: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
}

pub fn holds_system_folder(path: &Path) -> bool {
    let mut folders = SYSTEM
        .split_whitespace()
        .map(Path::new)
        .chain([Path::new("/usr/bin"), Path::new("/usr/lib")]);
    folders.any(|folder| folder.starts_with(path))
}

impl Toolchain {
    pub fn find(hidden: &[PathBuf]) -> Self {
        let mut tools = Self::default();
        tools.readable.extend(
            SYSTEM
                .split_whitespace()
                .chain(SETTINGS.split_whitespace())
                .map(PathBuf::from),
        );
        let user_path = env::var_os("PATH").unwrap_or_default();
        for folder in env::split_paths(&user_path)
            .chain(["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from))
        {
            if folder.is_absolute()
                && !tools.path.contains(&folder)
                && tools.let_in(&folder, hidden)
            {
                tools.path.push(folder);
            }
        }
        // A link on PATH, such as a virtual environment's, can lead to an install that is not on it.
        for program in ["node", "python3"] {
            if let Some(real) = which::which(program)
                .ok()
                .and_then(|path| path.canonicalize().ok())
            {
                tools.let_in(real.parent().unwrap_or(&real), hidden);
            }
        }
        tools.let_in_rustup();
        tools.readable.retain(|path| path.exists());
        tools.readable.sort();
        tools.readable.dedup();
        tools
    }

    fn let_in(&mut self, folder: &Path, hidden: &[PathBuf]) -> bool {
        let is_open = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|real| real.parent().is_some() && !hidden.contains(&real))
        };
        if !is_open(folder) {
            return false;
        }
        self.readable.push(folder.to_owned());
        match folder.parent().filter(|prefix| is_open(prefix)) {
            // pyenv, rbenv and the like keep their versions beside their shims.
            Some(prefix) if folder.ends_with("shims") => self.readable.push(prefix.to_owned()),
            Some(prefix) if folder.ends_with("bin") => self
                .readable
                .extend(BESIDE_BIN.map(|name| prefix.join(name))),
            _ => {}
        }
        true
    }

    /// rustup's proxies look for toolchains in the home folder, which is new in a trial.
    fn let_in_rustup(&mut self) {
        let home = env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".rustup")));
        if let Some(home) = home.filter(|home| home.join("toolchains").is_dir()) {
            self.env
                .insert("RUSTUP_HOME".into(), home.display().to_string());
            self.readable.push(home);
        }
    }
}
