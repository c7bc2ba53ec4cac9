//! The tokens that a whole run may spend.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Debug, Default)]
pub struct Budget {
    limit: Option<u64>,
    spent: AtomicU64,
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Self {
        Self {
            limit,
            spent: AtomicU64::new(0),
        }
    }

    pub fn spend(&self, tokens: u64) {
        self.spent
            .update(Ordering::Relaxed, Ordering::Relaxed, |spent| {
                spent.saturating_add(tokens)
            });
    }

    pub fn is_spent(&self) -> bool {
        self.limit
            .is_some_and(|limit| self.spent.load(Ordering::Relaxed) >= limit)
    }
}
