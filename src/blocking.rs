//! Running work that blocks, such as files, git and SQLite, away from the tasks of trials.
//!
//! A task that waits for a disk or a lock cannot watch its process, which would then seem to have
//! run out of time.

use tokio::task::JoinHandle;

/// Runs `work` on a thread that may block, and returns its result.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    join(tokio::task::spawn_blocking(work)).await
}

/// Waits for a task. If it panicked, the panic goes on in the caller.
pub async fn join<T>(task: JoinHandle<T>) -> T {
    match task.await {
        Ok(result) => result,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
