//! The leniencies that a client may give up.

use super::{Malformed, ParsedHead};

/// The ways in which the lines of a head can be sloppy.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sloppiness {
    /// A line that starts with a space.
    pub(crate) folds: bool,
    /// A space between a name and its colon.
    pub(crate) spaces: bool,
    /// A line that is no field, or whose value has a control character.
    pub(crate) invalid_lines: bool,
}

/// What is refused of the heads that could be read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Strictness {
    pub(crate) refuses: Sloppiness,
    pub(crate) most_fields: Option<usize>,
}

impl Strictness {
    pub(super) fn check(&self, head: &ParsedHead) -> Result<(), Malformed> {
        let (refused, found) = (self.refuses, head.sloppiness);
        let is_too_long = |most| head.parts.fields.map().len() > most;
        match () {
            () if refused.folds && found.folds => Err(Malformed::RefusedFold),
            () if refused.spaces && found.spaces => Err(Malformed::RefusedSpace),
            () if refused.invalid_lines && found.invalid_lines => Err(Malformed::RefusedLine),
            () if self.most_fields.is_some_and(is_too_long) => Err(Malformed::RefusedFieldCount),
            () => Ok(()),
        }
    }
}
