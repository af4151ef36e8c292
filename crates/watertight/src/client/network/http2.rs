//! The builder's HTTP/2 options.

use std::time::Duration;

use crate::client::ClientBuilder;
use crate::config::Protocol;

impl ClientBuilder {
    /// Speaks only HTTP/2, with or without TLS, except to origins that set `protocol`.
    pub fn http2_prior_knowledge(mut self) -> Self {
        self.options.protocol = Protocol::Http2;
        self
    }

    /// How many bytes of one response an origin may send ahead. The default is 2 MiB. A connection
    /// carries no more streams than have their windows in 2 GiB.
    pub fn http2_initial_stream_window_size(mut self, bytes: impl Into<Option<u32>>) -> Self {
        self.options.http.http2.stream_window = bytes.into();
        self
    }

    /// How many bytes an origin may send ahead on one connection. The default is 16 MiB. It grows
    /// for responses that are left unread, so that they cannot starve others.
    pub fn http2_initial_connection_window_size(mut self, bytes: impl Into<Option<u32>>) -> Self {
        self.options.http.http2.connection_window = bytes.into();
        self
    }

    /// Whether to use the default windows, whatever sizes are set. They are large from the start,
    /// and are not fitted to the link's speed.
    pub fn http2_adaptive_window(mut self, enabled: bool) -> Self {
        self.options.http.http2.keeps_default_windows = enabled;
        self
    }

    /// The largest frame that an origin may send: from 16,384 bytes, the default, to 16,777,215.
    pub fn http2_max_frame_size(mut self, bytes: impl Into<Option<u32>>) -> Self {
        self.options.http.http2.largest_frame = bytes.into();
        self
    }

    /// Refuses a response whose headers are larger than this. The default is 128 KiB.
    pub fn http2_max_header_list_size(mut self, bytes: u32) -> Self {
        self.options.http.http2.largest_header_list = Some(bytes);
        self
    }

    /// How many bytes an origin may have us keep to compress its headers. The default is 4,096.
    pub fn http2_header_table_size(mut self, bytes: impl Into<Option<u32>>) -> Self {
        self.options.http.http2.header_table = bytes.into();
        self
    }

    /// Has no effect. It limits the streams that an origin pushes, and none may. An origin's
    /// `in_flight` limits our own.
    pub fn http2_max_concurrent_streams(self, _most: impl Into<Option<u32>>) -> Self {
        self
    }

    /// Sends a PING each time that a connection with requests has been silent for this long. By
    /// default a silence brings one PING only, after 10 seconds or half of `read_timeout`.
    pub fn http2_keep_alive_interval(mut self, silence: impl Into<Option<Duration>>) -> Self {
        self.options.http.http2.ping_interval = silence.into();
        self
    }

    /// Closes a connection that stays silent for this long after a PING. The default is
    /// `connect_timeout`.
    pub fn http2_keep_alive_timeout(mut self, limit: Duration) -> Self {
        self.options.http.http2.pong_timeout = Some(limit);
        self
    }

    /// Whether [`http2_keep_alive_interval`](Self::http2_keep_alive_interval) applies to a
    /// connection without requests too. The default is no. `idle_timeout` still closes it.
    pub fn http2_keep_alive_while_idle(mut self, enabled: bool) -> Self {
        self.options.http.http2.pings_when_idle = enabled;
        self
    }
}
