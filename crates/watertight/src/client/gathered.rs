//! A body's chunks, on their way to being one buffer.

use bytes::Bytes;

/// Chunks keep their read buffers, so no more than this many wait to be joined.
const MOST_WAITING: usize = 256;

/// Joins chunks late: one copy into a buffer that is used at once is much kinder to the cache than
/// many responses each filling theirs bit by bit. A lone chunk is not copied at all.
#[derive(Default)]
pub(super) struct Gathered {
    joined: Vec<u8>,
    waiting: Vec<Bytes>,
    last: Bytes,
    len: usize,
}

impl Gathered {
    pub(super) fn push(&mut self, chunk: Bytes) {
        self.len += chunk.len();
        let previous = std::mem::replace(&mut self.last, chunk);
        if !previous.is_empty() {
            self.waiting.push(previous);
        }
        if self.waiting.len() == MOST_WAITING {
            self.join();
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn into_bytes(mut self) -> Bytes {
        if self.last.len() == self.len {
            return self.last;
        }
        self.join();
        self.joined.extend_from_slice(&self.last);
        self.joined.into()
    }

    fn join(&mut self) {
        self.joined.reserve(self.len - self.joined.len());
        for chunk in self.waiting.drain(..) {
            self.joined.extend_from_slice(&chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_chunks_is_joined_in_order() {
        for count in [0, 1, 2].into_iter().chain(MOST_WAITING..3 * MOST_WAITING) {
            let chunks: Vec<_> = (0..count).map(|n| vec![n as u8; (n + 1) % 5]).collect();
            let mut gathered = Gathered::default();
            chunks
                .iter()
                .for_each(|chunk| gathered.push(chunk.clone().into()));
            assert_eq!(gathered.into_bytes(), chunks.concat());
        }
    }
}
