//! Loopback origins that misbehave on request and count what they see.
