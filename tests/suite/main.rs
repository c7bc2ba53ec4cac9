//! Tests through the binary. They install real hosts from npm, and talk only to servers of their own.

mod canaries;
mod cases;
mod collections;
mod confinement;
mod direct;
mod docs;
mod faults;
mod fuzz;
mod hosts;
mod limits;
mod live;
mod nightly;
mod privacy;
mod probe;
mod processes;
mod reports;
mod routing;
mod settling;
mod shared_data;
mod snapshots;
mod store;
mod support;
mod trust;
mod upgrade;
mod usage;
mod workflow;
