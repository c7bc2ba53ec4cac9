//! From receipts to what they show together: cells, comparisons and change over time. No I/O.

pub mod bisection;
pub mod cell;
pub mod changes;
pub mod compare;
pub mod history;
mod pairing;
mod rates;
pub mod scope;
pub mod sequential;
pub mod summary;
