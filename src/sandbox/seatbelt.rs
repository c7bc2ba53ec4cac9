//! The profile that `sandbox-exec` gets on macOS.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Access, Network};

const BASE: &str = concat!(
    r#"(version 1)
(deny default)
(allow process-exec process-fork)
; `deny default` does not cover this, and it shows other processes' environments.
(deny process-info*)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read* (literal "/") (subpath "/private/var/db/timezone")"#,
    r#" (subpath "/private/var/select") (subpath "/dev/fd"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfiles" "kern.maxfilesperproc"
    "kern.maxproc" "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version"
    "sysctl.proc_cputype" "sysctl.proc_translated" "vm.loadavg"))
; git, make and the compilers in /usr/bin hand over to these.
(allow file-read* (regex #"^/Applications/Xcode[^/]*\.app(/|$)")
  (subpath "/Library/Developer/CommandLineTools") (literal "/private/var/db/xcode_select_link"))
(allow ipc-posix-sem pseudo-tty)
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.cfprefs."))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")"#,
    r#" (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.cfprefsd.agent") (global-name "com.apple.SystemConfiguration.configd"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero")"#,
    r#" (literal "/dev/random")
  (literal "/dev/urandom") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$")"#,
    r#" (extension "com.apple.sandbox.pty")))
"#
);
const OPEN_NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
"#;

// A rule for one operation outranks any rule for a family such as `file-read*`. The allowing rules
// therefore name `file-read-data` too, or they could not override a denial of a folder above.
const DENY_READ: &str = "deny file-read-data";
const ALLOW_READ: &str = "allow file-read-data file-read-xattr";
const ALLOW_WRITE: &str = "allow file-read-data file-read-xattr file-write*";

/// Returns the arguments for `sandbox-exec`, up to the program's name.
///
/// Paths are passed as parameters, so that none can be read as a rule.
pub fn arguments(access: &Access) -> Vec<String> {
    let lists = [
        (&access.hidden, DENY_READ),
        (&access.readable, ALLOW_READ),
        (&access.writable, ALLOW_WRITE),
    ];
    let mut rules: Vec<(PathBuf, &str)> = Vec::new();
    for (paths, rule) in lists {
        for path in paths {
            if let Ok(real) = path.canonicalize() {
                rules.push((real, rule));
            }
        }
    }
    // The last rule that fits wins, so each folder comes before what is in it.
    rules.sort_by(|a, b| a.0.cmp(&b.0));
    let mut profile = BASE.to_owned();
    let mut arguments = Vec::new();
    for (index, (path, rule)) in rules.iter().enumerate() {
        profile += &format!("({rule} (subpath (param \"P{index}\")))\n");
        arguments.push(format!("-DP{index}={}", path.display()));
    }
    for (index, folder) in folders_above(&access.writable).iter().enumerate() {
        profile += &format!("(allow file-read-data (literal (param \"A{index}\")))\n");
        arguments.push(format!("-DA{index}={}", folder.display()));
    }
    match access.network {
        Network::Closed => {}
        Network::Gateway(port) => {
            profile += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n")
        }
        Network::Open => profile += OPEN_NETWORK,
    }
    arguments.extend(["-p".to_owned(), profile, "--".to_owned()]);
    arguments
}

/// The folders above these. Hosts list each as they look for a repository or for instructions,
/// which shows the names in it and opens nothing.
fn folders_above(paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for real in paths.iter().filter_map(|path| path.canonicalize().ok()) {
        folders.extend(real.ancestors().skip(1).map(PathBuf::from));
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_processes_are_closed_and_what_macos_tools_need_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = folder.path().canonicalize().unwrap();
        let parent = workspace.parent().unwrap().to_owned();
        let access = Access {
            hidden: vec![parent.clone()],
            writable: vec![workspace],
            ..Access::default()
        };
        let arguments = arguments(&access);
        let profile = &arguments[arguments.len() - 2];
        let position = |rule: &str| profile.find(rule).unwrap_or_else(|| panic!("{rule}"));
        assert!(position("(deny process-info*)") < position("process-info* (target same-sandbox)"));
        assert!(!profile.contains("(allow sysctl-read)") && !profile.contains("kern.proc"));
        position("^/Applications/Xcode");

        let value = format!("={}", parent.display());
        let parameter = arguments
            .iter()
            .find_map(|argument| argument.strip_prefix("-DA")?.strip_suffix(&value));
        let listing = format!(
            "(allow file-read-data (literal (param \"A{}\")))",
            parameter.unwrap()
        );
        assert!(position("(deny file-read-data (subpath") < position(&listing));
    }

    #[test]
    fn a_path_stays_out_of_the_profile_and_inner_rules_come_last() {
        let folder = tempfile::tempdir().unwrap();
        let outer = folder.path().canonicalize().unwrap();
        let inner = outer.join("\") (allow default");
        std::fs::create_dir(&inner).unwrap();
        let access = Access {
            hidden: vec![inner.clone()],
            readable: vec![outer],
            network: Network::Gateway(4321),
            ..Access::default()
        };
        let arguments = arguments(&access);
        assert_eq!(arguments[1], format!("-DP1={}", inner.display()));
        let profile = &arguments[3];
        assert!(!profile.contains("allow default"));
        assert!(profile.contains(
            "(deny file-read-data (subpath (param \"P1\")))\n\
             (allow network-outbound (remote tcp \"localhost:4321\"))"
        ));
    }
}
