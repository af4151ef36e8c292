//! Holding replies until a test lets them go.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Holds whatever waits on it. It starts shut, and clones are the same gate.
// An open gate is a closed semaphore, on which every wait ends at once.
#[derive(Clone, Debug)]
pub struct Gate(Arc<Mutex<Arc<Semaphore>>>);

impl Gate {
    /// A shut gate.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Arc::new(Semaphore::new(0)))))
    }

    /// An open gate, to shut later.
    pub fn opened() -> Self {
        let gate = Self::new();
        gate.open();
        gate
    }

    /// Lets everything through, now and later.
    pub fn open(&self) {
        self.0.lock().close();
    }

    /// Holds later arrivals again.
    pub fn shut(&self) {
        let mut passes = self.0.lock();
        if passes.is_closed() {
            *passes = Arc::new(Semaphore::new(0));
        }
    }

    /// Lets `count` more through, oldest first, whether or not they have arrived yet.
    pub fn release(&self, count: usize) {
        self.0.lock().add_permits(count);
    }

    /// Waits to be let through.
    pub async fn pass(&self) {
        let passes = self.0.lock().clone();
        if let Ok(pass) = passes.acquire().await {
            pass.forget();
        }
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}
