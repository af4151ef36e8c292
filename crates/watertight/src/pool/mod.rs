//! Carries out the ledger's decisions: owns the connections and wakes the callers.

mod call;

pub(crate) use call::{Call, Deadline, Target, Timing};
