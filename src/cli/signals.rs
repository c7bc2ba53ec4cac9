//! Running a command that starts processes, so that a signal ends it cleanly.

use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::output::Exit;

/// Two signals that come this close are one: a terminal sends Ctrl-C to this process, and to the
/// npm launcher, which passes it on.
const SAME_SIGNAL: Duration = Duration::from_millis(250);

/// Runs an async command. The first signal cancels its token, and a second ends the program.
pub fn run_interruptible(
    command: impl AsyncFnOnce(CancellationToken) -> Result<Exit>,
) -> Result<Exit> {
    // The hosts need the cores, and our tasks mostly wait. Spare workers only wake each other.
    let workers = available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()?;
    let interrupted = CancellationToken::new();
    let result = runtime.block_on(async {
        cancel_on(SignalKind::interrupt(), interrupted.clone())?;
        cancel_on(SignalKind::terminate(), interrupted.clone())?;
        // The command may cancel its own token after an error, which is no interruption.
        command(interrupted.child_token()).await
    });
    runtime.shutdown_background();
    if interrupted.is_cancelled() {
        Ok(Exit::Interrupted)
    } else {
        result
    }
}

fn cancel_on(kind: SignalKind, interrupted: CancellationToken) -> Result<()> {
    let mut signals = signal(kind)?;
    tokio::spawn(async move {
        let mut first_at = None;
        while signals.recv().await.is_some() {
            if first_at.get_or_insert_with(Instant::now).elapsed() > SAME_SIGNAL {
                std::process::exit(Exit::Interrupted as i32);
            }
            interrupted.cancel();
        }
    });
    Ok(())
}
