//! Tells reqwest-retry which of this client's failures are worth another attempt.

use reqwest_middleware::reqwest::Response;
use reqwest_retry::{DefaultRetryableStrategy, Retryable, RetryableStrategy};

use crate::error::{Error, ErrorKind};

/// The strategy for reqwest-retry in a chain that ends with a [`Client`](crate::Client). The default
/// one gives up at any error that is not reqwest's.
///
/// It retries failed dials, broken connections and timeouts, and never a refusal, which would get
/// round the limit that made it. It judges statuses as the default does. Like the default, it is not
/// told the method, so it sends a `POST` again that the origin may have acted on.
///
/// ```no_run
/// use reqwest_middleware::{ClientBuilder, reqwest};
/// use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
/// use watertight::ReqwestRetryStrategy;
///
/// let policy = ExponentialBackoff::builder().build_with_max_retries(3);
/// let client = ClientBuilder::new(reqwest::Client::new())
///     .with(RetryTransientMiddleware::new_with_policy_and_strategy(policy, ReqwestRetryStrategy))
///     .with(watertight::Client::new())
///     .build();
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ReqwestRetryStrategy;

impl RetryableStrategy for ReqwestRetryStrategy {
    fn handle(&self, result: &reqwest_middleware::Result<Response>) -> Option<Retryable> {
        if let Err(reqwest_middleware::Error::Middleware(cause)) = result
            && let Some(error) = cause.downcast_ref::<Error>()
            && !error.kind().is_refusal()
            && (error.is_connect() || error.is_timeout() || error.kind() == ErrorKind::Transport)
        {
            return Some(Retryable::Transient);
        }
        DefaultRetryableStrategy.handle(result)
    }
}
