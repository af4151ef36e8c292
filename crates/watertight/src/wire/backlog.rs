//! What an HTTP/2 stream has received while its caller is not reading.
//!
//! A stream's window bounds its payload, but not its memory: left with h2, each frame keeps the whole
//! read buffer that it came in. Beside a download, every short event would keep a buffer of its own.

use std::collections::VecDeque;

use bytes::Bytes;

/// A frame of this size is a fair part of its buffer. Smaller ones are copied together, up to it.
const WORTH_KEEPING: usize = 4 * 1024;

#[derive(Default)]
pub(super) struct Backlog {
    pieces: VecDeque<Bytes>,
    /// Comes after `pieces`.
    scraps: Vec<u8>,
}

impl Backlog {
    pub(super) fn push(&mut self, data: Bytes) {
        let small = data.len() < WORTH_KEEPING;
        if small {
            self.scraps.extend_from_slice(&data);
        }
        if !small || self.scraps.len() >= WORTH_KEEPING {
            let scraps = self.take_scraps();
            self.pieces.extend(scraps);
        }
        if !small {
            self.pieces.push_back(data);
        }
    }

    pub(super) fn pop(&mut self) -> Option<Bytes> {
        self.pieces.pop_front().or_else(|| self.take_scraps())
    }

    fn take_scraps(&mut self) -> Option<Bytes> {
        let scraps = std::mem::take(&mut self.scraps).into_boxed_slice();
        (!scraps.is_empty()).then(|| scraps.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_keep_their_order_whatever_the_size_of_their_frames() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut backlog = Backlog::default();
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        for _ in 0..2_000 {
            let longest = [1, 100, 2 * WORTH_KEEPING][rng.usize(..3)];
            let mut frame = vec![0; rng.usize(..=longest)];
            rng.fill(&mut frame);
            sent.extend_from_slice(&frame);
            backlog.push(frame.into());
            if rng.u8(..4) == 0 {
                received.extend(backlog.pop());
            }
        }
        received.extend(std::iter::from_fn(|| backlog.pop()));

        assert!(received.concat() == sent);
        assert!(
            received
                .iter()
                .all(|piece| piece.len() <= 2 * WORTH_KEEPING)
        );
    }
}
