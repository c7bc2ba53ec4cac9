//! The tokens that a whole run may spend.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Debug, Default)]
pub struct Budget {
    limit: OnceLock<u64>,
    spent: AtomicU64,
}

impl Budget {
    /// Sets the cap, once the plan that it may depend on is known. Only the first call counts.
    pub fn set_limit(&self, tokens: u64) {
        self.limit.get_or_init(|| tokens);
    }

    pub fn spend(&self, tokens: u64) {
        self.spent
            .update(Ordering::Relaxed, Ordering::Relaxed, |spent| {
                spent.saturating_add(tokens)
            });
    }

    pub fn is_spent(&self) -> bool {
        self.limit
            .get()
            .is_some_and(|limit| self.spent.load(Ordering::Relaxed) >= *limit)
    }
}
